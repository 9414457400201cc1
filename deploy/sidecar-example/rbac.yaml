apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: informerd:shop:controller
  namespace: shop
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: informerd:shop:controller
  namespace: shop
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: informerd:shop:controller
subjects:
- kind: ServiceAccount
  name: controller
  namespace: shop
