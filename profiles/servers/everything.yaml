# The protocol's test server. It needs no grants.
version: 1
npm: "@modelcontextprotocol/server-everything"
program: mcp-server-everything
always:
  reading_tools: [echo, get-sum, get-tiny-image]
