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
  {{- range $entry := list "default" "required" }}
  {{- $required := eq $entry "required" }}
  - name: {{ if $required }}required.{{ end }}pods.hawser.dev
    admissionReviewVersions: [v1]
    failurePolicy: {{ ternary "Fail" "Ignore" $required }}
    {{- /* A later webhook, such as a mesh's, may add a container that has to sleep too. */}}
    reinvocationPolicy: IfNeeded
    sideEffects: NoneOnDryRun
    timeoutSeconds: {{ $.Values.webhook.timeoutSeconds }}
    clientConfig:
      service:
        name: {{ $name }}
        namespace: {{ quote $.Release.Namespace }}
        path: /mutate-pods{{ if $required }}/required{{ end }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
    objectSelector:
      matchExpressions:
        - {key: hawser.dev/rollouts, operator: NotIn, values: [disabled]}
    namespaceSelector:
      matchExpressions:
        {{- if $required }}
        - {key: hawser.dev/rollouts, operator: In, values: [required]}
        {{- /* A cluster needs these two in order to start Hawser. */}}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, {{ quote $.Release.Namespace }}]}
        {{- else }}
        - {key: hawser.dev/rollouts, operator: NotIn, values: [disabled, required]}
        {{- end }}
        {{- with $.Values.namespaces }}
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
        {{- end }}
  {{- end }}
  {{- if .Values.webhook.quic }}
  {{- /* A pod without its server ID could never be registered, so it is better not made. */}}
  - name: quic.pods.hawser.dev
    admissionReviewVersions: [v1]
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    sideEffects: None
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    clientConfig:
      service:
        name: {{ $name }}
        namespace: {{ quote .Release.Namespace }}
        path: /mutate-pods/quic
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
    {{- /* Kubernetes 1.27 drops this, and sends every pod of the namespace. */}}
    matchConditions:
      - name: asks-for-a-server-id
        expression: >-
          has(object.metadata.annotations) &&
          'service.beta.kubernetes.io/aws-load-balancer-quic-enabled-containers' in object.metadata.annotations
    namespaceSelector:
      matchExpressions:
        - {key: elbv2.k8s.aws/quic-server-id-inject, operator: In, values: [enabled]}
        {{- with .Values.namespaces }}
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
        {{- end }}
  {{- end }}
---
{{- /* Hawser lists the pods of bound Services here, which then wait while no replica answers. */}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}-bound
  labels: {{- include "hawser.labels" . | nindent 4 }}
{{- end }}
