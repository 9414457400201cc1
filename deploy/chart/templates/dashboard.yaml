{{- if (.Values.grafanaDashboard).enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "informerd.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- /* Grafana's sidecar looks for this label. */}}
    {{- include "informerd.labels" (list . (dict "grafana_dashboard" "1") .Values.grafanaDashboard.labels) | nindent 4 }}
data:
  informerd.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
