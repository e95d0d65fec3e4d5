leaseNamespace: kube-system
simulatedNodes: 0
webhooks:
  enabled: true
