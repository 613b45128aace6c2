{{- if include "hawser.servesIngresses" . }}
{{- $classes := concat .Values.ingresses.classes (keys (.Values.config.classes | default dict)) | uniq | sortAlpha }}
{{- with .Values.ingresses.defaultClass }}
{{- if not (has . $classes) }}{{ fail (printf "ingresses.defaultClass is %q; add it to ingresses.classes, or name one of %v" . $classes) }}{{ end }}
{{- end }}
{{- range $classes }}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: {{ quote . }}
  labels: {{- include "hawser.labels" $ | nindent 4 }}
  {{- if eq . $.Values.ingresses.defaultClass }}
  annotations:
    ingressclass.kubernetes.io/is-default-class: "true"
  {{- end }}
spec:
  controller: hawser.dev/ingress
{{- end }}
{{- end }}
