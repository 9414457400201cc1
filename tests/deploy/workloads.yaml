# What the components may meet: each kind of workload, and containers with and without settings.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, labels: {informerd/sidecar: "true"}}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      initContainers:
        - {name: after-informerd, image: own}
      containers:
        - {name: bare, image: own}
        - {name: empty, image: own, env: [], volumeMounts: []}
        - name: furnished
          image: own
          env:
            - {name: OWN, value: kept}
            - {name: KUBERNETES_SERVICE_HOST, value: replaced}
            - {name: KUBERNETES_SERVICE_PORT, value: "443"}
          volumeMounts: [{name: own, mountPath: /own}]
      volumes: [{name: own, emptyDir: {}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: operator, labels: {informerd/sidecar: "true"}}
spec:
  serviceName: operator
  selector: {matchLabels: {app: operator}}
  template:
    metadata: {labels: {app: operator}}
    spec:
      containers: [{name: bare, image: own}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: unlabelled}
spec:
  selector: {matchLabels: {app: unlabelled}}
  template:
    metadata: {labels: {app: unlabelled}}
    spec:
      containers: [{name: bare, image: own}]
---
apiVersion: v1
kind: Service
metadata: {name: operator, labels: {informerd/sidecar: "true"}}
spec: {clusterIP: None}
