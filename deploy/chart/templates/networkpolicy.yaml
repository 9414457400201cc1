{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "informerd.metadata" . }}
spec:
  podSelector:
    matchLabels:
      {{- include "informerd.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- range $port, $peers := dict "grpc" .Values.networkPolicy.clients "admin" .Values.networkPolicy.scrapers }}
    {{- /* A rule with no peers would admit everyone. */}}
    {{- if $peers }}
    - ports: [{port: {{ $port }}}]
      from:
        {{- toYaml $peers | nindent 8 }}
    {{- end }}
    {{- end }}
{{- end }}
