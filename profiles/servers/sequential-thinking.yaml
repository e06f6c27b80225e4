# Keeps its thoughts in memory. It needs no grants.
version: 1
npm: "@modelcontextprotocol/server-sequential-thinking"
program: mcp-server-sequential-thinking
always:
  reading_tools: [sequentialthinking]
