apiVersion: v1
kind: ConfigMap
metadata: {name: defaults}
data: {colour: grey, size: small}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: overrides}
data: {colour: teal}
---
apiVersion: example.informerd.dev/v1
kind: Bundle
metadata: {name: settings}
spec:
  sources: [defaults, overrides]
