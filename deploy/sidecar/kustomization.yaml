# Adds informerd as a native sidecar to every Deployment, StatefulSet and DaemonSet labelled
# `informerd/sidecar: "true"`.
# It reads config.yaml from a ConfigMap named informerd, which is yours to make: see ../sidecar-example.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - socket.yaml

patches:
  - path: sidecar.yaml
    target: &labelled
      group: apps
      labelSelector: informerd/sidecar=true

# A patch would have to know the names of your containers. A replacement reaches them all.
# The init containers include informerd's own, where informerctl needs the address.
replacements:
  - source: {kind: Socket, fieldPath: address}
    targets:
      - select: *labelled
        fieldPaths:
          - spec.template.spec.initContainers.*.env.[name=INFORMERD_ADDRESS].value
          - spec.template.spec.containers.*.env.[name=INFORMERD_ADDRESS].value
        options: {create: true}
  - source: {kind: Socket, fieldPath: directory}
    targets:
      - select: *labelled
        fieldPaths:
          - spec.template.spec.initContainers.*.volumeMounts.[name=informerd-socket].mountPath
          - spec.template.spec.containers.*.volumeMounts.[name=informerd-socket].mountPath
        options: {create: true}
  - source: {kind: Socket, fieldPath: adminPort}
    targets:
      - select: *labelled
        fieldPaths:
          - spec.template.spec.initContainers.[name=^informerd$].ports.0.containerPort
          - spec.template.spec.initContainers.[name=^informerd$].startupProbe.httpGet.port
          - spec.template.spec.initContainers.[name=^informerd$].livenessProbe.httpGet.port
      - select: *labelled
        fieldPaths: ["spec.template.spec.initContainers.[name=^informerd$].args.3"]
        options: {delimiter: ":", index: 1}
