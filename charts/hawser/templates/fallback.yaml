{{- if .Values.fallback.enabled }}
{{- if not (include "hawser.servesIngresses" .) }}{{ fail "fallback.enabled needs config.cluster-name, which turns Ingresses on" }}{{ end }}
{{- if and .Values.namespaces (not (has .Release.Namespace .Values.namespaces)) }}
{{- fail (printf "fallback.enabled needs Hawser to watch its own namespace; add %s to namespaces" .Release.Namespace) }}
{{- end }}
{{- $name := printf "%s-fallback" (include "hawser.fullname" .) }}
{{- $gateways := include "hawser.servesGateways" . }}
{{- /* Another name, or the controller's Service and budget would select these pods too. */}}
{{- $selector := dict "app.kubernetes.io/name" "hawser-fallback" "app.kubernetes.io/instance" .Release.Name }}
{{- $labels := merge (dict) $selector (include "hawser.labels" . | fromYaml) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  replicas: {{ .Values.fallback.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (dict "hawser.dev/rollouts" "disabled") $labels | toYaml | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- toYaml $selector | nindent 14 }}
      containers:
        - name: fallback
          image: {{ include "hawser.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [fallback, "--listen=:8080"{{ if $gateways }}, "--error-listen=:8081"{{ end }}]
          ports:
            - {name: http, containerPort: 8080}
            {{- if $gateways }}
            - {name: error, containerPort: 8081}
            {{- end }}
          readinessProbe:
            tcpSocket: {port: http}
            periodSeconds: 5
          {{- /* It answers until kube-proxy has stopped sending it requests. */}}
          lifecycle:
            preStop:
              exec: {command: [/usr/bin/hawser, sleep, 5s]}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          resources: {{- toYaml .Values.fallback.resources | nindent 12 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  type: NodePort
  selector: {{- toYaml $selector | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: http}
    {{- if $gateways }}
    - {name: error, port: 81, targetPort: error}
    {{- end }}
{{- end }}
