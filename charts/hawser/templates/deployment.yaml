{{- $name := include "hawser.fullname" . }}
{{- $webhook := include "hawser.servesWebhook" . }}
{{- $certManager := and $webhook .Values.webhook.certManager.enabled }}
{{- /* The webhook fails open, so a replica answers until the API server has stopped calling it. */}}
{{- $sleep := ternary 0 5 (empty $webhook) }}
{{- /* OpenTofu needs a folder to work in. Without it there is none, since kubectl drain refuses to evict an emptyDir. */}}
{{- $tmp := include "hawser.servesIngresses" . }}
{{- $volumes := or $tmp .Values.config $certManager }}
{{- /* A replica must be able to start while no other one is there to admit it. */}}
{{- $exempt := dict "hawser.dev/rollouts" "disabled" }}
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
    {{- if .Values.hostNetwork }}
    {{- /* A replica holds its node's ports, so an extra one may fit nowhere. */}}
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels: {{- include "hawser.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "hawser.labels" . | fromYaml) .Values.podLabels $exempt | toYaml | nindent 8 }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "hawser.serviceAccount" . }}
      terminationGracePeriodSeconds: {{ add .Values.gracePeriodSeconds $sleep }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      priorityClassName: {{ .Values.priorityClassName | default (include "hawser.fullname" .) | quote }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- /* As a mere preference, the spread by host would count for nothing on nodes that have no zone. */}}
        {{- range $key, $rule := dict "kubernetes.io/hostname" "DoNotSchedule" "topology.kubernetes.io/zone" "ScheduleAnyway" }}
        - topologyKey: {{ $key }}
          maxSkew: 1
          whenUnsatisfiable: {{ $rule }}
          {{- /* Neither the replicas that an upgrade is replacing count, nor nodes that are cordoned or down. */}}
          matchLabelKeys: [pod-template-hash]
          nodeTaintsPolicy: Honor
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
            {{- if .Values.securityGroups }}
            - --security-groups
            {{- end }}
            {{- if (.Values.loadBalancerServices).enabled }}
            {{- if not (include "hawser.servesIngresses" .) }}{{ fail "loadBalancerServices.enabled needs config.cluster-name, which turns provisioning on" }}{{ end }}
            - --load-balancer-services
            {{- end }}
            {{- if include "hawser.servesGateways" . }}
            - --gateway-api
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
              {{- if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
              sleep: {seconds: {{ $sleep }}}
              {{- else }}
              exec: {command: [/usr/bin/hawser, sleep, {{ $sleep }}s]}
              {{- end }}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          {{- if or $volumes .Values.extraVolumeMounts }}
          volumeMounts:
            {{- if $tmp }}
            - {name: tmp, mountPath: /tmp}
            {{- end }}
            {{- if .Values.config }}
            - {name: config, mountPath: /etc/hawser/config, readOnly: true}
            {{- end }}
            {{- if $certManager }}
            - {name: webhook, mountPath: /etc/hawser/webhook, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
      {{- if or $volumes .Values.extraVolumes }}
      volumes:
        {{- if $tmp }}
        - name: tmp
          emptyDir: {}
        {{- end }}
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
      {{- end }}
