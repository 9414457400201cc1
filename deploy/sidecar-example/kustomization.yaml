# A controller with the sidecar. Its image is a placeholder for yours.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: shop

resources:
  - controller.yaml
  # informerd rbac --offline --config config.yaml --service-account shop:controller
  - rbac.yaml

components:
  - ../sidecar

configMapGenerator:
  - name: informerd
    files: [config.yaml]
