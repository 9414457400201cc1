apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: bundle-system

resources:
  - crd/bundles.yaml
  - rbac/role.yaml
  - manager/manager.yaml
