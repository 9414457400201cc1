# Every released value of the chart, none at its default. Add to this file, and change nothing.
image:
  repository: example.com/informerd
  tag: pinned
  pullSecrets: [{name: pull}]
replicas: 1
caches:
  - {resource: v1/configmaps, namespaces: [team]}
  - {resource: apps/v1/deployments, namespaceSelector: team=web}
limits: {maxStreams: 100}
leases: [{namespace: team, name: leader}]
tls: {secretName: certificate}
audience: shared-cache
bindHost: "[::]"
logFormat: text
networkPolicy:
  enabled: false
  clients: [{podSelector: {matchLabels: {role: client}}}]
  scrapers: [{podSelector: {matchLabels: {role: scraper}}}]
serviceMonitor:
  enabled: true
  labels: {release: prometheus}
resources:
  requests: {cpu: 70m, memory: 96Mi}
  limits: {memory: 1Gi}
podAnnotations: {team: platform}
priorityClassName: high
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{operator: Exists}]
