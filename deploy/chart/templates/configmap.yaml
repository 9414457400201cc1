{{- /* informerd reads this file again when the kubelet updates it, so no pod is replaced. */ -}}
apiVersion: v1
kind: ConfigMap
{{ include "informerd.metadata" (list .) }}
data:
  config.yaml: |
    {{- include "informerd.config" . | nindent 4 }}
