apiVersion: v1
kind: Service
{{ include "informerd.metadata" (list .) }}
spec:
  selector:
    {{- include "informerd.selector" . | nindent 4 }}
  ports:
    {{- /* By the name `grpc` alone, a mesh would take it for plaintext. appProtocol overrides the name. */}}
    - {name: {{ (.Values.service).portName | default "grpc" | quote }}, port: 7411, targetPort: grpc, appProtocol: tls}
    - {name: admin, port: 7412, targetPort: admin}
    {{- if include "informerd.kube" . }}
    - {name: https-kube, port: 7443, targetPort: https-kube, appProtocol: https}
  {{- /* Only the replica that began a paged list can go on with it. */}}
  sessionAffinity: ClientIP
    {{- end }}
