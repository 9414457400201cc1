# An unmodified client of the shared service, as docs/deploy.md has it. The test fills in CLUSTER_IP.
apiVersion: v1
kind: Pod
metadata: {name: stock}
spec:
  serviceAccountName: controller
  hostAliases: [{ip: CLUSTER_IP, hostnames: [informerd.platform.svc]}]
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  containers:
    - name: controller
      image: stock:test
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      env:
        - {name: KUBERNETES_SERVICE_HOST, value: informerd.platform.svc}
        - {name: KUBERNETES_SERVICE_PORT, value: "7443"}
      volumeMounts:
        - {name: informerd-account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
  volumes:
    - name: informerd-account
      projected:
        sources:
          - serviceAccountToken: {path: token, expirationSeconds: 3607}
          - configMap: {name: informerd-ca}
          - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
