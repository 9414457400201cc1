# The controller of ../sidecar-example, whose Kubernetes client now talks to the sidecar.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - ../sidecar-example

components:
  - ../sidecar-kube
