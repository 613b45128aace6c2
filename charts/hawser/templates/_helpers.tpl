{{- define "hawser.fullname" -}}
{{- .Values.fullnameOverride | default (ternary .Release.Name (printf "%s-hawser" .Release.Name) (contains "hawser" .Release.Name)) | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{- define "hawser.selector" -}}
app.kubernetes.io/name: hawser
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "hawser.labels" -}}
{{ include "hawser.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "hawser.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (include "hawser.fullname" .) -}}
{{- end }}

{{/* These three give "true", or nothing. */}}
{{- define "hawser.servesIngresses" -}}
{{- if get .Values.config "cluster-name" }}true{{ end -}}
{{- end }}

{{- /* After helm upgrade --reuse-values, a key that an earlier chart did not have is missing. */}}
{{- define "hawser.servesGateways" -}}
{{- if (.Values.gatewayAPI).enabled }}true{{ end -}}
{{- end }}

{{- define "hawser.servesWebhook" -}}
{{- if and .Values.webhook.enabled (not .Values.dryRun) }}true{{ end -}}
{{- end }}

{{- define "hawser.image" -}}
{{- $image := .Values.image -}}
{{- if $image.digest -}}
{{ $image.repository }}@{{ $image.digest }}
{{- else -}}
{{ $image.repository }}:{{ $image.tag | default (print .Chart.AppVersion (ternary "" "-tofu" (empty (include "hawser.servesIngresses" .)))) }}
{{- end -}}
{{- end }}

{{- define "hawser.config" -}}
{{- $config := mergeOverwrite (deepCopy .Values.config) (dict "runs" (dict "grace-period" (printf "%ds" (int .Values.gracePeriodSeconds)))) -}}
{{- if .Values.fallback.enabled -}}
{{- $service := printf "%s/%s-fallback:http" .Release.Namespace (include "hawser.fullname" .) -}}
{{- $config = mergeOverwrite $config (dict "terraform" (dict "fallback-service" $service)) -}}
{{- end -}}
{{- toYaml $config -}}
{{- end }}

{{/* The RBAC rules of the features that are on. It takes a list: the root context, then scopes. */}}
{{- define "hawser.rules" -}}
{{- $root := first . -}}
{{- $scopes := rest . -}}
{{- $values := $root.Values -}}
{{- $webhook := include "hawser.servesWebhook" $root -}}
{{- $on := dict
  "base" true
  "drains" true
  "leaderElection" (not $values.dryRun)
  "targetGroupBindings" $values.targetGroupBindings
  "securityGroups" $values.securityGroups
  "webhook" $webhook
  "webhookCertificate" (and $webhook (not $values.webhook.certManager.enabled))
  "loadBalancerServices" ($root.Values.loadBalancerServices).enabled
  "gateways" (include "hawser.servesGateways" $root)
  "ingresses" (include "hawser.servesIngresses" $root) -}}
{{- range ($root.Files.Get "files/permissions.yaml" | fromYamlArray) }}
{{- if not (hasKey $on .feature) }}{{ fail (printf "the chart does not know when the feature %s is on" .feature) }}{{ end }}
{{- $verbs := ternary .readVerbs .verbs $values.dryRun }}
{{- if and (get $on .feature) (has .scope $scopes) $verbs }}
{{- $rule := . }}
{{- range (ternary $values.namespaces (list .name) (eq .name "<watched>")) }}
- apiGroups: [{{ quote $rule.group }}]
  resources: [{{ $rule.resource }}]
  {{- with . }}
  resourceNames: [{{ replace "<webhook>" (include "hawser.fullname" $root) . | quote }}]
  {{- end }}
  verbs: [{{ join ", " $verbs }}]
{{- end }}
{{- end }}
{{- end }}
{{- end }}
