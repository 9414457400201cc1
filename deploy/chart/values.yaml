image:
  repository: informerd
  # Empty means the chart's appVersion.
  tag: ""
  pullSecrets: []

# Each replica holds every cache. With more than one, a queue must have a lease.
replicas: 2

# Required: the `caches` of the config file. The RBAC rules are made from it, so spell each
# resource with its API version and plural: v1/pods, apps/v1/deployments.
caches: []
# The `limits` of the config file.
limits: {}
# The Leases that queues use, each {namespace, name}.
leases: []

tls:
  # Required: a kubernetes.io/tls Secret whose certificate has the Service's DNS name.
  secretName: ""
# The audience of callers' tokens.
audience: informerd

kube:
  # Serve the Kubernetes API too, on port 7443 and with the certificate above.
  enabled: false

# "[::]" on a cluster whose pods have IPv6 addresses.
bindHost: 0.0.0.0
logFormat: json

networkPolicy:
  enabled: true
  # NetworkPolicy peers: clients may reach gRPC and the Kubernetes API, and scrapers the admin
  # port. An empty list admits no one.
  clients:
    - podSelector: {}
  scrapers:
    - podSelector: {}

serviceMonitor:
  # Needs the Prometheus Operator's CRDs.
  enabled: false
  labels: {}

# The same as in the sidecar's sidecar.yaml.
resources:
  requests: {cpu: 50m, memory: 64Mi}

podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
