# Fetches the pages that a call names.
version: 1
pypi: mcp-server-fetch
program: mcp-server-fetch
always:
  reading_tools: [fetch]
named:
  tier: 3
  network: ["*", "*:80"]
