# May also be given devices and host sockets, so a person approves each call.
version: 1
name: privileged
tools: write
approve: true
scope: call
files: devices
egress: any
syscalls:
  allow: [programs, namespaces]
  deny: []
limits:
  memory: 8GiB
  processes: 4096
