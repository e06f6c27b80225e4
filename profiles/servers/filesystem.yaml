# Reads and writes the folders among its arguments. Which of them it gets is the user's choice.
version: 1
npm: "@modelcontextprotocol/server-filesystem"
program: mcp-server-filesystem
advice: grant each of its folders with --read PATH or --write PATH
