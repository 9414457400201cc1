# One account for the pod: the sidecar lists and watches, and the operator writes.
apiVersion: v1
kind: Namespace
metadata:
  name: app-operator
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: app-operator
  namespace: app-operator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: app-operator
rules:
  - apiGroups: [example.com]
    resources: [applications]
    verbs: [list, watch, patch]
  - apiGroups: [example.com]
    resources: [applications/status]
    verbs: [update]
  - apiGroups: [example.com]
    resources: [resourcetrackers]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [applications.example.com, resourcetrackers.example.com]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: app-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: app-operator}
subjects:
  - {kind: ServiceAccount, name: app-operator, namespace: app-operator}
