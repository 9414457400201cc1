# The sidecar's rights. The program itself never calls the apiserver.
apiVersion: v1
kind: Namespace
metadata:
  name: haproxy-config
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: haproxy-config
  namespace: haproxy-config
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: haproxy-config
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes, services]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: haproxy-config
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: haproxy-config}
subjects:
  - {kind: ServiceAccount, name: haproxy-config, namespace: haproxy-config}
