{{- if .Values.config }}
{{- /* A Secret, since the file may hold passwords. */}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "hawser.fullname" . }}-config
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "hawser.labels" . | nindent 4 }}
data:
  config.yaml: {{ include "hawser.config" . | b64enc }}
{{- end }}
