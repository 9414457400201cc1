# A gRPC client of the shared service, as docs/deploy.md has it. The test fills in CLUSTER_IP.
apiVersion: v1
kind: Pod
metadata: {name: queue}
spec:
  serviceAccountName: controller
  hostAliases: [{ip: CLUSTER_IP, hostnames: [informerd.platform.svc]}]
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  containers:
    - name: controller
      image: queue:test
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      env:
        - {name: INFORMERD_ADDRESS, value: "informerd.platform.svc:7411"}
        - {name: INFORMERD_CA_FILE, value: /run/informerd/ca.crt}
        - {name: INFORMERD_TOKEN_FILE, value: /run/informerd/token}
        - {name: LEASE, value: leader}
      volumeMounts:
        - {name: informerd, mountPath: /run/informerd, readOnly: true}
  volumes:
    - name: informerd
      projected:
        sources:
          - serviceAccountToken: {audience: informerd, path: token}
          - configMap: {name: informerd-ca}
