{{/*
The RBAC rules as JSON, by namespace, where "" is the cluster. `informerd rbac --auth` grants the same.
*/}}
{{- define "informerd.rules" -}}
{{- /* Each right has a group, a resource and verbs. It may be limited to a namespace and to a name. */}}
{{- $rights := list
  (dict "group" "authentication.k8s.io" "resource" "tokenreviews" "verbs" (list "create"))
  (dict "group" "authorization.k8s.io" "resource" "subjectaccessreviews" "verbs" (list "create"))
}}
{{- $read := list "list" "watch" }}
{{- /* The groups that have a dot, as a CRD's group must, and yet are built in. */}}
{{- $builtIn := `^(admissionregistration|apiextensions|apiregistration|certificates|coordination|discovery|events|flowcontrol\.apiserver|internal\.apiserver|networking|node|rbac\.authorization|resource|scheduling|storage|storagemigration)\.k8s\.io$` }}

{{- range .Values.caches }}
  {{- if not (regexMatch `^([a-z0-9.-]+/)?v[a-z0-9]+/[a-z0-9-]+$` (toString .resource)) }}
    {{- fail (printf "caches: spell %q with its API version and plural, as in v1/pods or apps/v1/deployments" (toString .resource)) }}
  {{- end }}
  {{- $parts := splitList "/" .resource }}
  {{- $group := eq (len $parts) 3 | ternary (first $parts) "" }}
  {{- $name := include "informerd.selectedName" .fieldSelector }}
  {{- range .namespaces | default (list "") | toStrings }}
    {{- if contains "$" . }}
      {{- fail (printf "caches: write the namespace %q with no variable, since it gets a Role" .) }}
    {{- end }}
    {{- $rights = append $rights (dict "group" $group "resource" (last $parts) "verbs" $read "namespace" . "name" $name) }}
  {{- end }}
  {{- if and (contains "." $group) (not (regexMatch $builtIn $group)) }}
    {{- $crd := printf "%s.%s" (last $parts) $group }}
    {{- $rights = append $rights (dict "group" "apiextensions.k8s.io" "resource" "customresourcedefinitions" "verbs" (list "get") "name" $crd) }}
  {{- end }}
  {{- if .namespaceSelector | default "" | toString | trim }}
    {{- $rights = append $rights (dict "group" "" "resource" "namespaces" "verbs" $read) }}
  {{- end }}
{{- end }}

{{- range .Values.leases }}
  {{- $namespace := required "leases: each needs a namespace" .namespace | toString }}
  {{- $name := required "leases: each needs a name" .name | toString }}
  {{- $leases := dict "group" "coordination.k8s.io" "resource" "leases" "namespace" $namespace }}
  {{- $rights = append $rights (merge (dict "verbs" (list "get" "update") "name" $name) $leases) }}
  {{- /* RBAC can't limit a create to one name. */}}
  {{- $rights = append $rights (merge (dict "verbs" (list "create")) $leases) }}
{{- end }}

{{- /* An empty namespace or name is the same as none. */}}
{{- $unique := list }}
{{- range $right := $rights }}
  {{- range list "namespace" "name" }}
    {{- if not (get $right .) }}{{ $_ := unset $right . }}{{ end }}
  {{- end }}
  {{- $unique = append $unique $right | uniq }}
{{- end }}

{{- $rules := dict }}
{{- range $right := $unique }}
  {{- $others := without $unique $right }}
  {{- $isImplied := or (has (omit $right "namespace") $others) (has (omit $right "name") $others) (has (omit $right "namespace" "name") $others) }}
  {{- if not $isImplied }}
    {{- $rule := dict "apiGroups" (list .group) "resources" (list .resource) "verbs" .verbs }}
    {{- with .name }}{{ $_ := set $rule "resourceNames" (list .) }}{{ end }}
    {{- $namespace := get $right "namespace" }}
    {{- $_ := set $rules $namespace (append (get $rules $namespace | default list) $rule) }}
  {{- end }}
{{- end }}
{{- toJson $rules }}
{{- end }}

{{/* The one name that a field selector requires. It is empty if a variable or an escape leaves that open. */}}
{{- define "informerd.selectedName" -}}
{{- $selector := . | default "" | toString | trim }}
{{- $term := regexFind `(^|,)metadata\.name==?[^,$=]+(,|$)` $selector | trimAll "," }}
{{- if not (contains `\` $selector) }}
  {{- splitList "=" $term | last }}
{{- end }}
{{- end }}
