# Looks up the documentation of libraries.
version: 1
npm: "@upstash/context7-mcp"
program: context7-mcp
named:
  network: [context7.com]
  env: [CONTEXT7_API_KEY]
