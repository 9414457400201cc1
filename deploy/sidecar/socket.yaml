# The values that the replacements copy into your containers. Kustomize does not print this.
apiVersion: informerd/v1
kind: Socket
metadata:
  name: informerd
  annotations:
    config.kubernetes.io/local-config: "true"
address: unix:///run/informerd/grpc.sock
directory: /run/informerd
# For the probes and /metrics. With hostNetwork, choose one that is free on the node.
adminPort: 7412
