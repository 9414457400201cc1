# Every kind of scope, and every optional object.
caches:
  - resource: v1/configmaps
    namespaces: [team]
  - resource: apps/v1/deployments
  - resource: v1/services
    namespaceSelector: team=web
leases:
  - {namespace: team, name: leader}
limits: {maxStreams: 100}
tls: {secretName: tls}
kube: {enabled: true}
serviceMonitor: {enabled: true, labels: {release: prometheus}}
image: {pullSecrets: [{name: registry}]}
podAnnotations: {team: platform}
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{operator: Exists}]
