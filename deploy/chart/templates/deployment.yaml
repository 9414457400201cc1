{{- $replicated := gt (int .Values.replicas) 1 -}}
apiVersion: apps/v1
kind: Deployment
{{ include "informerd.metadata" . }}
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
        {{- include "informerd.labels" . | nindent 8 }}
      annotations:
        {{- /* The config is read once, so a change to it must replace the pods. */}}
        checksum/config: {{ include "informerd.config" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "informerd.name" . }}
      {{- /* The variables of a Service named informerd would look like settings. */}}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: informerd
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          args:
            - serve
            - --config=/etc/informerd/config.yaml
            - --listen={{ .Values.bindHost }}:7411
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
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/informerd, readOnly: true}
            - {name: tls, mountPath: /run/tls, readOnly: true}
      volumes:
        - name: config
          configMap:
            name: {{ include "informerd.name" . }}
        - name: tls
          secret:
            secretName: {{ required "set `tls.secretName` to a kubernetes.io/tls Secret for the Service" .Values.tls.secretName | quote }}
            defaultMode: 0440
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "informerd.selector" . | nindent 14 }}
      {{- range $field, $value := set (pick .Values "priorityClassName" "nodeSelector" "tolerations") "imagePullSecrets" .Values.image.pullSecrets }}
      {{- if $value }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
