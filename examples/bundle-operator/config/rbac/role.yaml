# The sidecar shares the operator's ServiceAccount, and needs only the `list` and `watch` that it has.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: bundle-operator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: bundle-operator
rules:
  - apiGroups: [example.informerd.dev]
    resources: [bundles]
    verbs: [list, watch]
  - apiGroups: [example.informerd.dev]
    resources: [bundles/status, bundles/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: bundle-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: bundle-operator}
subjects:
  - {kind: ServiceAccount, name: bundle-operator, namespace: bundle-system}
