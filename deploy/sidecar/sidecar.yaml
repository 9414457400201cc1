apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      securityContext:
        # The socket's mode is 0660, so your containers need its group.
        supplementalGroups: [65532]
      initContainers:
        - name: informerd
          image: informerd:0.1.0
          # It starts before your containers, and stops after them.
          restartPolicy: Always
          args:
            - serve
            - --config=/etc/informerd/config.yaml
            - --listen=unix:///run/informerd/grpc.sock
            # Here and below, the port is replaced by the one in socket.yaml.
            - --admin-listen=0.0.0.0:7412
            - --log-format=json
          # For ${NODE_NAME} and ${POD_NAMESPACE} in the config file.
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          # With hostNetwork this is also a hostPort, which keeps two such pods off one node.
          ports:
            - {name: informerd-admin, containerPort: 7412}
          # Your containers start once the caches have synced.
          startupProbe:
            httpGet: {path: /readyz, port: 7412}
            periodSeconds: 1
            failureThreshold: 600
          livenessProbe:
            httpGet: {path: /livez, port: 7412}
            timeoutSeconds: 5
          # The pod's status then says why informerd did not start.
          terminationMessagePolicy: FallbackToLogsOnError
          # The same as in the chart's values.yaml.
          resources:
            requests: {cpu: 50m, memory: 64Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: informerd-config, mountPath: /etc/informerd, readOnly: true}
            - {name: informerd-socket, mountPath: /run/informerd}
      volumes:
        - name: informerd-config
          configMap: {name: informerd}
        - name: informerd-socket
          emptyDir: {}
