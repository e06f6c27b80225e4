# The reference server for Google Maps.
version: 1
npm: "@modelcontextprotocol/server-google-maps"
program: mcp-server-google-maps
named:
  network: [maps.googleapis.com]
  env: [GOOGLE_MAPS_API_KEY]
