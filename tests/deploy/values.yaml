# Every kind of scope, and every optional object.
caches:
  - resource: v1/configmaps
    namespaces: [team]
  - resource: apps/v1/deployments
  - resource: v1/services
    namespaceSelector: team=web
  - resource: v1/secrets
    namespaces: [team]
    fieldSelector: metadata.name=settings
leases:
  - {namespace: team, name: leader}
limits: {maxStreams: 100}
tls:
  secretName: tls
  certificate: {enabled: true, issuerRef: {kind: ClusterIssuer, name: internal}}
kube: {enabled: true}
serviceMonitor: {enabled: true, labels: {release: prometheus}}
prometheusRule: {enabled: true}
grafanaDashboard: {enabled: true}
image: {pullPolicy: Never, pullSecrets: [{name: registry}]}
env: [{name: RUST_LOG, value: info}]
commonLabels: {tier: 1}
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 1, preference: {matchExpressions: [{key: platform, operator: Exists}]}}
podAnnotations: {team: platform}
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{operator: Exists}]
