{{- define "informerd.name" -}}
{{ contains "informerd" .Release.Name | ternary .Release.Name (print .Release.Name "-informerd") }}
{{- end }}

{{- define "informerd.selector" -}}
app.kubernetes.io/name: informerd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "informerd.labels" -}}
{{ include "informerd.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* It ends inside `labels`, so that a template can add some. */}}
{{- define "informerd.metadata" -}}
metadata:
  name: {{ include "informerd.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "informerd.labels" . | nindent 4 }}
{{- end }}

{{/* Empty unless the Kubernetes API is served. An upgrade with --reuse-values may have no `kube`. */}}
{{- define "informerd.kube" -}}
{{ if (.Values.kube).enabled }}true{{ end }}
{{- end }}

{{- define "informerd.config" -}}
{{- if not .Values.caches }}
  {{- fail "set `caches` to the resources to cache, as in [{resource: v1/pods}]" }}
{{- end -}}
{{ toYaml (dict "caches" .Values.caches "limits" .Values.limits) }}
{{- end }}
