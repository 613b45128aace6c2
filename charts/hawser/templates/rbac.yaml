{{- if .Values.rbac.create }}
{{- $name := include "hawser.fullname" . }}
{{- $wide := ternary (list . "cluster" "watched") (list . "cluster") (empty .Values.namespaces) }}
{{- $own := include "hawser.rules" (list . "own") }}

{{- /* Octavia and HAProxy bindings read their credentials also when no Ingress is served. */}}
{{- $secrets := list }}
{{- range append (values (.Values.config.credentials | default dict)) .Values.config }}
{{- with get (.openstack | default dict) "secret-name" }}{{ $secrets = append $secrets (toString .) }}{{ end }}
{{- end }}
{{- range values (.Values.config.haproxy | default dict) }}
{{- with get . "tls-secret" }}{{ $secrets = append $secrets (toString .) }}{{ end }}
{{- end }}
{{- with $secrets }}
{{- $own = printf "%s\n- apiGroups: [\"\"]\n  resources: [secrets]\n  resourceNames: %s\n  verbs: [get]" $own (sortAlpha . | uniq | toJson) }}
{{- end }}

{{- $roles := list
  (dict "kind" "ClusterRole" "name" $name "rules" (include "hawser.rules" $wide))
  (dict "kind" "Role" "name" $name "namespace" .Release.Namespace "rules" $own) }}
{{- range .Values.namespaces }}
{{- $roles = append $roles (dict "kind" "Role" "name" (print $name "-watched") "namespace" . "rules" (include "hawser.rules" (list $ "watched"))) }}
{{- end }}

{{- range $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "hawser.labels" $ | nindent 4 }}
rules: {{- trim .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "hawser.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ .name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "hawser.serviceAccount" $ }}
    namespace: {{ quote $.Release.Namespace }}
{{- end }}
{{- end }}
