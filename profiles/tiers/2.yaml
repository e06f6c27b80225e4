# The default: writes its folders, reaches named hosts and starts programs.
version: 1
name: worker
tools: write
approve: false
scope: server
files: write
egress: named
syscalls:
  allow: [programs]
  deny: []
limits:
  memory: 4GiB
  processes: 1024
