{{- $name := include "hawser.fullname" . }}
{{- $webhook := include "hawser.servesWebhook" . }}
{{- $certManager := and $webhook .Values.webhook.certManager.enabled }}
{{- /* The webhook fails open, so a replica answers until the API server has stopped calling it. */}}
{{- $sleep := ternary 5 0 (and (not (empty $webhook)) (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version)) }}
{{- $annotations := deepCopy .Values.podAnnotations }}
{{- if .Values.config }}{{ $_ := set $annotations "checksum/config" (include "hawser.config" . | sha256sum) }}{{ end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "hawser.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "hawser.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "hawser.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "hawser.serviceAccount" . }}
      terminationGracePeriodSeconds: {{ add .Values.gracePeriodSeconds $sleep }}
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "hawser.selector" $ | nindent 14 }}
        {{- end }}
        {{- end }}
      containers:
        - name: hawser
          image: {{ include "hawser.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --log-format={{ .Values.logFormat }}
            - --metrics-bind-address=:{{ .Values.metrics.port }}
            - --health-probe-bind-address=:{{ .Values.healthPort }}
            {{- with .Values.namespaces }}
            - --namespaces={{ join "," . }}
            {{- end }}
            {{- if .Values.targetGroupBindings }}
            - --target-group-bindings
            {{- end }}
            {{- if $webhook }}
            - --webhook-port={{ .Values.webhook.port }}
            - --webhook-configuration={{ $name }}
            {{- end }}
            {{- if $certManager }}
            - --webhook-cert-dir=/etc/hawser/webhook
            {{- end }}
            {{- if .Values.config }}
            - --config=/etc/hawser/config/config.yaml
            {{- end }}
            {{- if include "hawser.servesIngresses" . }}
            - --plugin-dir={{ .Values.ingresses.pluginDir }}
            {{- with .Values.ingresses.templateNamespaces }}
            - --template-namespaces={{ join "," . }}
            {{- end }}
            {{- end }}
            {{- if .Values.dryRun }}
            - --dry-run
            {{- end }}
            {{- if .Values.debug }}
            - --debug
            {{- end }}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            {{- with .Values.aws.region }}
            - name: AWS_REGION
              value: {{ quote . }}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with .Values.envFrom }}
          envFrom: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
            - {name: health, containerPort: {{ .Values.healthPort }}}
            {{- if $webhook }}
            - {name: webhook, containerPort: {{ .Values.webhook.port }}}
            {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 20
            timeoutSeconds: 5
            failureThreshold: 6
          {{- if $sleep }}
          lifecycle:
            preStop:
              sleep: {seconds: {{ $sleep }}}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.config }}
            - {name: config, mountPath: /etc/hawser/config, readOnly: true}
            {{- end }}
            {{- if $certManager }}
            - {name: webhook, mountPath: /etc/hawser/webhook, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: tmp
          emptyDir: {}
        {{- if .Values.config }}
        - name: config
          secret: {secretName: {{ $name }}-config}
        {{- end }}
        {{- if $certManager }}
        - name: webhook
          secret: {secretName: {{ $name }}-webhook-tls}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
