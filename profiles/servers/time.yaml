# Tells and converts times. It needs no grants.
version: 1
pypi: mcp-server-time
program: mcp-server-time
always:
  reading_tools: [get_current_time, convert_time]
