# Values that worked before the chart had a schema, though their types are not the usual ones.
global: {domain: example.com}
enabled: true
x-namespaces: &namespaces [shop, 2024]
image: {tag: 1.5, pullSecrets: null}
replicas: "3"
caches:
  - {resource: v1/pods, namespaces: *namespaces, metadataOnly: "yes", labelSelector: null, drop: null, indexes: null}
  - {resource: v1/services, namespaces: null, optional: true}
limits: {logBytes: 16777216, maxStreams: "100", memory: null}
leases: {}
tls: {secretName: 2024}
networkPolicy: {enabled: "true", scrapers: null}
serviceMonitor: {enabled: 0, labels: null}
resources: null
podAnnotations: []
priorityClassName: null
nodeSelector: []
tolerations: {}
