apiVersion: v1
kind: Service
{{ include "informerd.metadata" . }}
spec:
  selector:
    {{- include "informerd.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 7411, targetPort: grpc}
    - {name: admin, port: 7412, targetPort: admin}
    {{- if include "informerd.kube" . }}
    {{- /* A mesh tells from the name or from appProtocol that the port has TLS of its own. */}}
    - {name: https-kube, port: 7443, targetPort: https-kube, appProtocol: https}
  {{- /* Only the replica that began a paged list can go on with it. */}}
  sessionAffinity: ClientIP
    {{- end }}
