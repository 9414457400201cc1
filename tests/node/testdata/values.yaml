caches: [{resource: v1/configmaps, namespaces: [team]}]
leases: [{namespace: team, name: leader}]
tls: {secretName: tls}
kube: {enabled: true}
networkPolicy:
  clients: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: team}}}]
