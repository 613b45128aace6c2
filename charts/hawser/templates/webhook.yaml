{{- if include "hawser.servesWebhook" . }}
{{- $name := include "hawser.fullname" . }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels: {{- include "hawser.labels" . | nindent 4 }}
  {{- if .Values.webhook.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}-webhook
  {{- end }}
webhooks:
  {{- range $legacy := ternary (list false true) (list false) .Values.targetGroupBindings }}
  - name: {{ if $legacy }}elbv2.{{ end }}pods.hawser.dev
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    timeoutSeconds: {{ $.Values.webhook.timeoutSeconds }}
    clientConfig:
      service:
        name: {{ $name }}
        namespace: {{ quote $.Release.Namespace }}
        path: /mutate-pods
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
    namespaceSelector:
      matchExpressions:
        {{- if $legacy }}
        {{- /* A namespace with both labels is left to the first entry. */}}
        - {key: elbv2.k8s.aws/pod-readiness-gate-inject, operator: In, values: [enabled]}
        - {key: hawser.dev/rollouts, operator: NotIn, values: [enabled]}
        {{- else }}
        - {key: hawser.dev/rollouts, operator: In, values: [enabled]}
        {{- end }}
        {{- with $.Values.namespaces }}
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
        {{- end }}
  {{- end }}
{{- end }}
