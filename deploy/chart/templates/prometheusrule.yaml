{{- if (.Values.prometheusRule).enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "informerd.metadata" (list . .Values.prometheusRule.labels) }}
spec:
  groups:
    {{- range list "files/alerts.yaml" "files/caller-alerts.yaml" }}
    {{- ($.Files.Get . | fromYaml).groups | toYaml | nindent 4 }}
    {{- end }}
{{- end }}
