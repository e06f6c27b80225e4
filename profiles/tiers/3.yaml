# May also reach the whole public internet, and nest namespaces as browsers do.
version: 1
name: operator
tools: write
approve: false
scope: server
files: write
egress: any
syscalls:
  allow: [programs, namespaces]
  deny: []
limits:
  memory: 8GiB
  processes: 4096
