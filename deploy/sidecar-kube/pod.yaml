# Clients read token, namespace and ca.crt from one fixed folder, and only ca.crt is to change.
# No set of mounts can do that. A kubelet makes a folder for any mount inside a projected volume,
# so a file can't go there, and a token that is mounted as a single file is never renewed. So that
# folder holds three symbolic links.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      initContainers:
        - name: account-links
          image: busybox:1.37
          command:
            - ln
            # It runs again after a reboot of the node, when the links are still there.
            - -sf
            - /run/informerd-token/token
            - /run/informerd-token/namespace
            - /run/informerd-ca/ca.crt
            - /links
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: {cpu: 10m, memory: 16Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: informerd-account, mountPath: /links}
        - name: informerd
          env:
            # The port is replaced by the one in listener.yaml.
            - {name: INFORMERD_KUBE_LISTEN, value: "127.0.0.1:PORT"}
            - {name: INFORMERD_KUBE_DIR, value: /var/lib/informerd}
          volumeMounts:
            - {name: informerd-kube, mountPath: /var/lib/informerd}
      volumes:
        # Not in memory: such a volume is sticky, and Linux may then refuse to follow another user's links.
        - name: informerd-account
          emptyDir: {}
        # The CA lasts as long as the pod, so clients still trust a sidecar that has restarted.
        - name: informerd-kube
          emptyDir: {}
        # The apiserver's own volume, less ca.crt. It extends tokens of exactly this lifetime, for
        # the sake of clients that read theirs only once.
        - name: informerd-token
          projected:
            sources:
              - serviceAccountToken: {path: token, expirationSeconds: 3607}
              - downwardAPI:
                  items:
                    - {path: namespace, fieldRef: {fieldPath: metadata.namespace}}
