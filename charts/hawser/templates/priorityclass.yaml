{{- if not .Values.priorityClassName }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "hawser.fullname" . }}
  labels: {{- include "hawser.labels" . | nindent 4 }}
description: The pods of bound Services wait for Hawser, so it must not wait for them.
# The highest that a class of one's own can have.
value: 1000000000
{{- end }}
