apiVersion: v1
kind: Service
{{ include "informerd.metadata" . }}
spec:
  selector:
    {{- include "informerd.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 7411, targetPort: grpc}
    - {name: admin, port: 7412, targetPort: admin}
