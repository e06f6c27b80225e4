# Talks to the clusters of a kubeconfig.
version: 1
npm: kubernetes-mcp-server
pypi: kubernetes-mcp-server
program: kubernetes-mcp-server
named:
  read: [~/.kube/config]
  env: [KUBECONFIG=~/.kube/config]
advice: allow the cluster with --allow HOST:PORT
