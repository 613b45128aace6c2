{{- if and (include "hawser.servesWebhook" .) .Values.webhook.certManager.enabled }}
{{- $name := include "hawser.fullname" . }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ include "hawser.fullname" . }}-webhook
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "hawser.labels" . | nindent 4 }}
spec:
  secretName: {{ $name }}-webhook-tls
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  issuerRef: {{- .Values.webhook.certManager.issuerRef | default (dict "kind" "Issuer" "name" $name) | toYaml | nindent 4 }}
{{- if not .Values.webhook.certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ include "hawser.fullname" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "hawser.labels" . | nindent 4 }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
