apiVersion: v1
kind: Service
metadata:
  name: {{ include "hawser.fullname" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "hawser.labels" . | nindent 4 }}
spec:
  selector: {{- include "hawser.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.metrics.port }}, targetPort: metrics}
    {{- if include "hawser.servesWebhook" . }}
    - {name: webhook, port: 443, targetPort: webhook}
    {{- end }}
