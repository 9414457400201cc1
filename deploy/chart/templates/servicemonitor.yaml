{{- if .Values.serviceMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "informerd.metadata" (list . .Values.serviceMonitor.labels) }}
spec:
  selector:
    matchLabels:
      {{- include "informerd.selector" . | nindent 6 }}
  endpoints:
    - {port: admin, path: /metrics}
{{- end }}
