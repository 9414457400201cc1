{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "informerd.metadata" (list .) }}
spec:
  podSelector:
    matchLabels:
      {{- include "informerd.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- $ports := dict "grpc" .Values.networkPolicy.clients "admin" .Values.networkPolicy.scrapers }}
    {{- if include "informerd.kube" . }}
    {{- $_ := set $ports "https-kube" .Values.networkPolicy.clients }}
    {{- end }}
    {{- range $port, $peers := $ports }}
    {{- /* A rule with no peers would admit everyone. */}}
    {{- if $peers }}
    - ports: [{port: {{ $port }}}]
      from:
        {{- toYaml $peers | nindent 8 }}
    {{- end }}
    {{- end }}
{{- end }}
