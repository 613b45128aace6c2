{{- if include "hawser.servesGateways" . }}
{{- if not (include "hawser.servesIngresses" .) }}{{ fail "gatewayAPI.enabled needs config.cluster-name, which turns provisioning on" }}{{ end }}
{{- range concat (.Values.gatewayAPI.classes | default list) (keys (.Values.config.classes | default dict)) | uniq | sortAlpha }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: {{ quote . }}
  labels: {{- include "hawser.labels" $ | nindent 4 }}
spec:
  controllerName: hawser.dev/gateway
{{- end }}
{{- end }}
