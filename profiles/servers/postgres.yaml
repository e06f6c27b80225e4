# Runs queries on the database whose URL is its argument.
version: 1
npm: "@modelcontextprotocol/server-postgres"
program: mcp-server-postgres
advice: allow the database with --allow HOST:5432
