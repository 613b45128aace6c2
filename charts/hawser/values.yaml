image:
  # A released chart names its own image. In a checkout, build and push one: see docs/guides/install.md.
  repository: localhost/hawser
  # Default: the chart's appVersion, followed by -tofu when Ingresses are served.
  tag: ""
  # A digest wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The name of every object. Default: the release's name, with -hawser unless it has that word.
fullnameOverride: ""

# Watch only these namespaces, with a Role in each. They must exist. Empty means all.
namespaces: []
# Also serve elbv2.k8s.aws TargetGroupBindings. Their CRD must be installed.
targetGroupBindings: false
# Keep the security group rules that bindings ask for under networking. It takes more IAM actions.
securityGroups: false
# Plan and log. RBAC is then read-only, and there is no webhook.
dryRun: false
debug: false
logFormat: json

# Hawser's configuration file: policy, credentials, and what Ingresses need.
# Setting cluster-name turns Ingresses on, and with them the right to read Secrets in the watched namespaces.
config: {}

ingresses:
  # One IngressClass is made for each name, and for each key of config.classes.
  classes: [hawser]
  # The class for Ingresses that name none.
  defaultClass: ""
  # Namespaces whose own ConfigMaps may supply templates, or ["*"].
  templateNamespaces: []
  # Where the image keeps its providers. "" lets OpenTofu download them, as the AWS module needs.
  pluginDir: /usr/share/hawser/providers

loadBalancerServices:
  # Serve the Services whose loadBalancerClass is hawser.dev/default, or hawser.dev/NAME for config.classes.NAME.
  # It needs config.cluster-name.
  enabled: false

gatewayAPI:
  # Serve Gateways. It needs config.cluster-name, and the Gateway API's CRDs installed before this chart.
  # ingresses.templateNamespaces and ingresses.pluginDir apply to them too. On OpenStack, turn on fallback as well.
  enabled: false
  # One GatewayClass is made for each name, and for each key of config.classes.
  classes: [hawser]

# Octavia answers 503 to a request that no route takes. This runs `hawser fallback`, which answers 404, and makes it
# the default pool of each Octavia load balancer that has no default backend. For Gateways it also answers 500.
fallback:
  enabled: false
  replicas: 2
  resources:
    requests:
      cpu: 10m
      memory: 32Mi

# How long an OpenTofu run may go on after SIGTERM. It sets both runs.grace-period and the pod's grace period.
gracePeriodSeconds: 300

crds:
  # They are upgraded with the release, and kept when it is uninstalled.
  install: true

rbac:
  create: true
  # Let the admin and edit roles of a namespace write its TargetBindings. Read docs/guides/security.md first.
  aggregateToEdit: false

serviceAccount:
  create: true
  # Default: the full name. An EKS Pod Identity association names this account, and needs nothing else here.
  name: ""
  annotations: {}

aws:
  # The role for IRSA.
  roleARN: ""
  # Needed only by bindings that name a group and no region.
  region: ""

webhook:
  enabled: true
  port: 9443
  timeoutSeconds: 5
  # Give pods a QUIC server ID, in namespaces with the label elbv2.k8s.aws/quic-server-id-inject=enabled.
  quic: false
  certManager:
    # Without cert-manager, Hawser makes and rotates its own certificate.
    enabled: false
    # Default: a self-signed Issuer.
    issuerRef: {}

metrics:
  port: 8080
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    # Where your people can read Hawser's folder docs. Each alert links to its runbook there.
    docsURL: ""
    labels: {}
  dashboard:
    # A ConfigMap for Grafana's sidecar.
    enabled: false
    labels:
      grafana_dashboard: "1"

healthPort: 8081

# Run in the nodes' network, for an API server that cannot reach pods, as on EKS with another CNI.
# webhook.port, metrics.port and healthPort must then be free on the nodes, and each replica needs a node to itself.
hostNetwork: false

replicas: 2
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1
# Default: spread over the nodes that can take a replica, and over zones where that is possible.
topologySpreadConstraints: []
resources:
  requests:
    cpu: 50m
    memory: 128Mi
# Default: a class that the chart makes, above all of the cluster's applications.
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
podAnnotations: {}
podLabels: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
env: []
envFrom: []
extraVolumes: []
extraVolumeMounts: []
