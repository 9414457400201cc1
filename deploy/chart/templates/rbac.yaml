{{- /* The rules by namespace, where "" is the cluster. `informerd rbac --auth` grants the same. */}}
{{- $rules := dict "" (list
  (dict "apiGroups" (list "authentication.k8s.io") "resources" (list "tokenreviews") "verbs" (list "create"))
  (dict "apiGroups" (list "authorization.k8s.io") "resources" (list "subjectaccessreviews") "verbs" (list "create"))
) }}
{{- $read := list "list" "watch" }}
{{- /* The groups that have a dot, as a CRD's group must, and yet are built in. */}}
{{- $builtIn := `^(admissionregistration|apiextensions|apiregistration|certificates|coordination|discovery|events|flowcontrol\.apiserver|internal\.apiserver|networking|node|rbac\.authorization|resource|scheduling|storage|storagemigration)\.k8s\.io$` }}

{{- range .Values.caches }}
  {{- if not (regexMatch `^([a-z0-9.-]+/)?v[a-z0-9]+/[a-z0-9-]+$` (toString .resource)) }}
    {{- fail (printf "caches: spell %q with its API version and plural, as in v1/pods or apps/v1/deployments" (toString .resource)) }}
  {{- end }}
  {{- $parts := splitList "/" .resource }}
  {{- $group := eq (len $parts) 3 | ternary (first $parts) "" }}
  {{- $rule := dict "apiGroups" (list $group) "resources" (list (last $parts)) "verbs" $read }}
  {{- range .namespaces | default (list "") | toStrings }}
    {{- $_ := set $rules . (append (get $rules . | default list) $rule) }}
  {{- end }}
  {{- if and (contains "." $group) (not (regexMatch $builtIn $group)) }}
    {{- $crd := dict "apiGroups" (list "apiextensions.k8s.io") "resources" (list "customresourcedefinitions") "resourceNames" (list (printf "%s.%s" (last $parts) $group)) "verbs" (list "get") }}
    {{- $_ := set $rules "" (append (get $rules "") $crd) }}
  {{- end }}
  {{- if .namespaceSelector }}
    {{- $_ := set $rules "" (append (get $rules "") (dict "apiGroups" (list "") "resources" (list "namespaces") "verbs" $read)) }}
  {{- end }}
{{- end }}

{{- range .Values.leases }}
  {{- $namespace := required "leases: each needs a namespace" .namespace | toString }}
  {{- $name := required "leases: each needs a name" .name | toString }}
  {{- $leases := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") }}
  {{- /* RBAC can't limit a create to one name. */}}
  {{- $_ := set $rules $namespace (concat (get $rules $namespace | default list) (list
    (merge (dict "verbs" (list "get" "update") "resourceNames" (list $name)) $leases)
    (merge (dict "verbs" (list "create")) $leases)
  )) }}
{{- end -}}

apiVersion: v1
kind: ServiceAccount
{{ include "informerd.metadata" . }}

{{- $account := include "informerd.name" . }}
{{- $name := printf "informerd:%s:%s" .Release.Namespace $account }}
{{- range $namespace, $granted := $rules }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
{{- $metadata := dict "name" $name "labels" (include "informerd.labels" $ | fromYaml) }}
{{- if $namespace }}{{ $_ := set $metadata "namespace" $namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- toYaml (uniq $granted) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $account }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
