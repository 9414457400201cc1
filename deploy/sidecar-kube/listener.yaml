# The values that the replacements copy into your containers. Kustomize does not print this.
apiVersion: informerd/v1
kind: KubeListener
metadata:
  name: informerd
  annotations:
    config.kubernetes.io/local-config: "true"
host: 127.0.0.1
# informerd listens on this port too. With hostNetwork, choose one that is free on the node.
port: {name: KUBERNETES_SERVICE_PORT, value: "7443"}
mounts:
  # A mount at exactly this path keeps the apiserver from adding its own.
  account: {name: informerd-account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
  token: {name: informerd-token, mountPath: /run/informerd-token, readOnly: true}
  # One file, since the CA's key is in the same volume. It is there before your containers start.
  ca: {name: informerd-kube, mountPath: /run/informerd-ca/ca.crt, subPath: ca.crt, readOnly: true}
