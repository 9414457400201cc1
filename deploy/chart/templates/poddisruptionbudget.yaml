apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "informerd.metadata" (list .) }}
spec:
  maxUnavailable: 1
  {{- /* A replica that has not synced serves no one, and must not block a drain. */}}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "informerd.selector" . | nindent 6 }}
