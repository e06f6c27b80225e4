# Bridges to a remote server, and signs in to it with OAuth.
version: 1
npm: mcp-remote
program: mcp-remote
named:
  callback: any
advice: allow the remote server and its sign-in host with --allow HOST
