apiVersion: v1
kind: Namespace
metadata:
  name: bundle-system
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: bundle-operator
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: bundle-operator}
  template:
    metadata:
      labels: {app: bundle-operator}
    spec:
      serviceAccountName: bundle-operator
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: informerd
          image: informerd:0.1.0
          restartPolicy: Always
          args: [serve]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      containers:
        - name: manager
          image: bundle-operator
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
