apiVersion: v1
kind: ConfigMap
{{ include "informerd.metadata" . }}
data:
  config.yaml: |
    {{- include "informerd.config" . | nindent 4 }}
