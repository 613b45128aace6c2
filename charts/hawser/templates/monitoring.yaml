{{- if .Values.metrics.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "hawser.fullname" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (include "hawser.labels" . | fromYaml) .Values.metrics.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "hawser.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .Values.metrics.serviceMonitor.interval }}
{{- end }}
{{- if .Values.metrics.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "hawser.fullname" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (include "hawser.labels" . | fromYaml) .Values.metrics.prometheusRule.labels | toYaml | nindent 4 }}
spec: {{- .Files.Get "files/alerts.yaml" | replace "runbook_url: docs" (print "runbook_url: " (.Values.metrics.prometheusRule.docsURL | default "docs" | trimSuffix "/")) | nindent 2 }}
{{- end }}
{{- if .Values.metrics.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "hawser.fullname" . }}-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (include "hawser.labels" . | fromYaml) .Values.metrics.dashboard.labels | toYaml | nindent 4 }}
data:
  hawser.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
