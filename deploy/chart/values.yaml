image:
  repository: informerd
  # Empty means the chart's appVersion.
  tag: ""
  # With a digest, as in sha256:…, the tag is only a label.
  digest: ""
  # Empty leaves it to Kubernetes.
  pullPolicy: ""
  pullSecrets: []

# Each replica holds every cache. With more than one, a queue must have a lease.
replicas: 2

# Required: the `caches` of the config file. The RBAC rules are made from it, so spell each
# resource with its API version and plural: v1/pods, apps/v1/deployments.
caches: []
# The `limits` and the `callers` of the config file.
limits: {}
callers: []
# The Leases that queues use, each {namespace, name}.
leases: []

tls:
  # A kubernetes.io/tls Secret whose certificate has the Service's DNS name. It is required unless
  # `certificate` is enabled, and then it defaults to the Service's name with `-tls`.
  secretName: ""
  certificate:
    # Have cert-manager fill that Secret.
    enabled: false
    # As in {kind: ClusterIssuer, name: internal}.
    issuerRef: {}
    # Names besides the Service's own.
    dnsNames: []
# The audience of callers' tokens.
audience: informerd

kube:
  # Serve the Kubernetes API too, on port 7443 and with the certificate above.
  enabled: false

# "[::]" on a cluster whose pods have IPv6 addresses.
bindHost: 0.0.0.0
logFormat: json
# More flags for `informerd serve`, and more variables, each as in a container's `env`.
extraArgs: []
env: []

service:
  # The name of port 7411, whose appProtocol is `tls`. For a mesh that reads only names, use tls-grpc.
  portName: grpc

networkPolicy:
  enabled: true
  # NetworkPolicy peers: clients may reach gRPC and the Kubernetes API, and scrapers the admin
  # port. An empty list admits no one.
  clients:
    - podSelector: {}
  scrapers:
    - podSelector: {}

# These two need the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  # The rules cover every informerd that Prometheus scrapes, so enable them in one release.
  enabled: false
  labels: {}

grafanaDashboard:
  # A ConfigMap with the label grafana_dashboard: "1", and these labels.
  enabled: false
  labels: {}

# The same as in the sidecar's sidecar.yaml.
resources:
  requests: {cpu: 50m, memory: 64Mi}

# The ID of the pods' user and group. `auto` sets neither, for a platform that chooses them, as OpenShift does.
uid: 65532

# For every object and pod, and for the pods alone.
commonLabels: {}
podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# Empty prefers a node for each replica. A constraint with no labelSelector counts this release's pods.
topologySpreadConstraints: []
