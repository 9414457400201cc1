{{- $replicated := gt (int .Values.replicas) 1 }}
{{- $uid := .Values.uid | default 65532 }}
{{- $platformChoosesUID := eq (toString $uid) "auto" -}}
apiVersion: apps/v1
kind: Deployment
{{ include "informerd.metadata" (list .) }}
spec:
  replicas: {{ int .Values.replicas }}
  strategy:
    {{- if $replicated }}
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- else }}
    {{- /* One replica accepts queues with no lease, so it must not overlap its successor. */}}
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "informerd.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "informerd.labels" (list . .Values.podLabels) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "informerd.name" . }}
      {{- /* The variables of a Service named informerd would look like settings. */}}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        {{- if not $platformChoosesUID }}
        runAsUser: {{ int64 $uid }}
        runAsGroup: {{ int64 $uid }}
        fsGroup: {{ int64 $uid }}
        {{- end }}
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: informerd
          image: {{ include "informerd.image" . | quote }}
          {{- with .Values.image.pullPolicy }}
          imagePullPolicy: {{ . }}
          {{- end }}
          args:
            - serve
            - --config=/etc/informerd/config.yaml
            - --listen={{ .Values.bindHost }}:7411
            - --listen=unix:///run/informerd/grpc.sock
            - --admin-listen={{ .Values.bindHost }}:7412
            - --tls-cert=/run/tls/tls.crt
            - --tls-key=/run/tls/tls.key
            - --auth
            - --audience={{ .Values.audience }}
            - --log-format={{ .Values.logFormat }}
            {{- if $replicated }}
            - --replicated
            {{- end }}
            {{- if include "informerd.kube" . }}
            - --kube-listen={{ .Values.bindHost }}:7443
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            {{- /* For `kubectl exec … informerctl`. The socket spares it the certificate's CA and name. */}}
            - {name: INFORMERD_ADDRESS, value: "unix:///run/informerd/grpc.sock"}
            - {name: INFORMERD_TOKEN_FILE, value: /run/informerd-token/token}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 7411}
            - {name: admin, containerPort: 7412}
            {{- if include "informerd.kube" . }}
            - {name: https-kube, containerPort: 7443}
            {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: 7412}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /livez, port: 7412}
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/informerd, readOnly: true}
            - {name: tls, mountPath: /run/tls, readOnly: true}
            - {name: socket, mountPath: /run/informerd}
            - {name: token, mountPath: /run/informerd-token, readOnly: true}
      volumes:
        - name: config
          configMap:
            name: {{ include "informerd.name" . }}
        - name: tls
          secret:
            secretName: {{ include "informerd.secretName" . | quote }}
            {{- /* A platform that chooses the user may set no fsGroup, and the files are then root's. */}}
            defaultMode: {{ $platformChoosesUID | ternary "0444" "0440" }}
        - name: socket
          emptyDir: {}
        - name: token
          projected:
            sources:
              - serviceAccountToken: {audience: {{ quote .Values.audience }}, path: token}
      topologySpreadConstraints:
        {{- $overNodes := dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway" }}
        {{- $replicas := dict "matchLabels" (include "informerd.selector" . | fromYaml) }}
        {{- range .Values.topologySpreadConstraints | default (list $overNodes) }}
        - {{ set (deepCopy .) "labelSelector" (.labelSelector | default $replicas) | toJson }}
        {{- end }}
      {{- range $field, $value := set (pick .Values "priorityClassName" "nodeSelector" "tolerations" "affinity") "imagePullSecrets" .Values.image.pullSecrets }}
      {{- if $value }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
