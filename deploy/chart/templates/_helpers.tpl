{{/*
An upgrade with --reuse-values gets none of values.yaml's newer defaults. So a template must work
without any value that the first release lacked, which is why some are read as (.Values.a).b.
*/}}

{{- define "informerd.name" -}}
{{ contains "informerd" .Release.Name | ternary .Release.Name (print .Release.Name "-informerd") }}
{{- end }}

{{- define "informerd.selector" -}}
app.kubernetes.io/name: informerd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes the root, and then any maps of further labels. No label can replace the selector's. */}}
{{- define "informerd.labels" -}}
{{- $root := first . }}
{{- $labels := dict "app.kubernetes.io/version" $root.Chart.AppVersion "app.kubernetes.io/managed-by" $root.Release.Service }}
{{- $selector := include "informerd.selector" $root | fromYaml }}
{{- range concat (list $root.Values.commonLabels) (rest .) (list $selector) }}
  {{- range $key, $value := . }}
    {{- $_ := set $labels $key (toString $value) }}
  {{- end }}
{{- end }}
{{- toYaml $labels }}
{{- end }}

{{/* Takes the same list as informerd.labels. */}}
{{- define "informerd.metadata" -}}
metadata:
  name: {{ include "informerd.name" (first .) }}
  namespace: {{ (first .).Release.Namespace | quote }}
  labels:
    {{- include "informerd.labels" . | nindent 4 }}
{{- end }}

{{- define "informerd.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ with .Values.image.digest }}@{{ . }}{{ end }}
{{- end }}

{{- define "informerd.secretName" -}}
{{- if (.Values.tls.certificate).enabled }}
  {{- .Values.tls.secretName | default (printf "%s-tls" (include "informerd.name" .)) }}
{{- else }}
  {{- required "set `tls.secretName` to a kubernetes.io/tls Secret for the Service, or enable `tls.certificate`" .Values.tls.secretName }}
{{- end }}
{{- end }}

{{/* Empty unless the Kubernetes API is served. */}}
{{- define "informerd.kube" -}}
{{ if (.Values.kube).enabled }}true{{ end }}
{{- end }}

{{- define "informerd.config" -}}
{{- if not .Values.caches }}
  {{- fail "set `caches` to the resources to cache, as in [{resource: v1/pods}]" }}
{{- end }}
{{- $config := dict "caches" .Values.caches "limits" .Values.limits }}
{{- with .Values.callers }}
  {{- $_ := set $config "callers" . }}
{{- end }}
{{- toYaml $config }}
{{- end }}
