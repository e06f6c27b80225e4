# Looks, and changes nothing.
version: 1
name: observer
tools: read
approve: false
scope: server
files: read
egress: http-read
syscalls:
  allow: []
  deny: []
limits:
  memory: 4GiB
  processes: 1024
