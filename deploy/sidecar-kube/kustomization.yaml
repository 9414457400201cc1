# Sends the Kubernetes API requests of a pod's containers to their sidecar. It goes with the
# component ../sidecar, and changes the same workloads: see ../sidecar-kube-example.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - listener.yaml

patches:
  - path: pod.yaml
    target: &labelled
      group: apps
      labelSelector: informerd/sidecar=true

# informerd is an init container, so `containers.*` leaves it the real apiserver and the real CA.
# Kustomize takes the name in brackets for a pattern, so no name here may be part of another.
replacements:
  - source: {kind: KubeListener, fieldPath: host}
    targets:
      - select: *labelled
        fieldPaths: ["spec.template.spec.containers.*.env.[name=KUBERNETES_SERVICE_HOST].value"]
        options: {create: true}
  - source: {kind: KubeListener, fieldPath: port}
    targets:
      - select: *labelled
        fieldPaths: ["spec.template.spec.containers.*.env.[name=KUBERNETES_SERVICE_PORT]"]
        options: {create: true}
  - source: {kind: KubeListener, fieldPath: port.value}
    targets:
      - select: *labelled
        fieldPaths: ["spec.template.spec.initContainers.[name=informerd].env.[name=INFORMERD_KUBE_LISTEN].value"]
        options: {delimiter: ":", index: 1}
  - source: {kind: KubeListener, fieldPath: mounts.account}
    targets:
      - select: *labelled
        fieldPaths: ["spec.template.spec.containers.*.volumeMounts.[name=informerd-account]"]
        options: {create: true}
  - source: {kind: KubeListener, fieldPath: mounts.token}
    targets:
      - select: *labelled
        fieldPaths: ["spec.template.spec.containers.*.volumeMounts.[name=informerd-token]"]
        options: {create: true}
  - source: {kind: KubeListener, fieldPath: mounts.ca}
    targets:
      - select: *labelled
        fieldPaths: ["spec.template.spec.containers.*.volumeMounts.[name=informerd-kube]"]
        options: {create: true}
