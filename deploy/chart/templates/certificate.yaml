{{- if (.Values.tls.certificate).enabled -}}
{{- $certificate := .Values.tls.certificate }}
{{- $_ := required "set `tls.certificate.issuerRef.name` to a cert-manager issuer" ($certificate.issuerRef).name }}
{{- $service := include "informerd.name" . }}
{{- $inNamespace := printf "%s.%s" $service .Release.Namespace }}
{{- $names := list (print $inNamespace ".svc") (print $inNamespace ".svc.cluster.local") $inNamespace $service -}}
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "informerd.metadata" (list .) }}
spec:
  secretName: {{ include "informerd.secretName" . | quote }}
  issuerRef: {{ toJson $certificate.issuerRef }}
  dnsNames:
    {{- concat $names ($certificate.dnsNames | default list) | uniq | toYaml | nindent 4 }}
  usages: [digital signature, key encipherment, server auth]
  privateKey: {rotationPolicy: Always}
{{- end }}
