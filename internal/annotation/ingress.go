package annotation

const legacy = "terraform.ingress.kubernetes.io/"

// IngressVariablePrefix starts the annotations that reach a template as extra values.
const IngressVariablePrefix = "vars.hawser.dev/"

func onIngress(key, values, fallback, help string) string {
	return declare(Doc{Key: key, On: "Ingress", Values: values, Default: fallback, Help: help})
}

const milliseconds = "milliseconds, or a duration such as `90s`"

// What users write to shape the load balancer of an Ingress.
var (
	IngressClass = onIngress("kubernetes.io/ingress.class",
		"`terraform`, or the name of one of Hawser's IngressClasses", "`spec.ingressClassName`",
		"Asks for a load balancer.")
	IngressInternal = onIngress(legacy+"internal", "a boolean", "`terraform.internal-by-default`",
		"True gives no public address: no floating IP on OpenStack, the internal scheme on AWS.")
	IngressSkipHTTP = onIngress(legacy+"skip-http-listener", "a boolean", "`false`",
		"Leaves out the listener on port 80.")
	IngressUseOctavia = onIngress(legacy+"use-octavia", "a boolean", "`false`",
		"Only reaches Go templates. The built-in module always uses Octavia.")
	IngressProxyProtocol = onIngress(legacy+"proxy-protocol", "a boolean", "`false`",
		"Speaks the PROXY protocol to the members of HTTP and TCP pools.")
	IngressMethod = onIngress(legacy+"lb-method", "`ROUND_ROBIN`, `LEAST_CONNECTIONS`, `SOURCE_IP`, `SOURCE_IP_PORT`",
		"`ROUND_ROBIN`", "How a pool picks a member.")
	IngressLockTimeout = onIngress(legacy+"lock-timeout", "a duration", "`0s`",
		"Only reaches Go templates. Hawser's state has no lock to wait for.")
	IngressTCPConfigMap = onIngress(legacy+"tcp-configmap", "a ConfigMap's name", "",
		"Adds a TCP listener for each `port: service:port` entry.")
	IngressUDPConfigMap = onIngress(legacy+"udp-configmap", "a ConfigMap's name", "",
		"Adds a UDP listener for each `port: service:port` entry.")
	IngressTemplate = onIngress(legacy+"template", "a ConfigMap's name", "the class's module",
		"Builds the load balancer from a custom template.")

	IngressGroup = onIngress("hawser.dev/group", "a name", "a load balancer of its own",
		"The Ingresses of one namespace that name the same group share one load balancer. So do its Services.")
	IngressFloatingIP = onIngress("hawser.dev/floating-ip", "an IPv4 address", "a new one",
		"Uses an existing floating IP, which is never deleted or taken from another port.")
	IngressSourceRanges = onIngress("hawser.dev/allowed-source-ranges", "ranges separated by commas", "every source",
		"Only these sources can connect.")
	IngressTimeoutClientData = onIngress("hawser.dev/timeout-client-data", milliseconds, "`50s` on Octavia",
		"How long a client may be idle. On AWS it is the idle timeout.")
	IngressTimeoutMemberConnect = onIngress("hawser.dev/timeout-member-connect", milliseconds, "`5s`",
		"How long Octavia waits to connect to a member.")
	IngressTimeoutMemberData = onIngress("hawser.dev/timeout-member-data", milliseconds, "`50s`",
		"How long Octavia lets a member be idle.")
	IngressTimeoutTCPInspect = onIngress("hawser.dev/timeout-tcp-inspect", milliseconds, "`0`",
		"How long Octavia waits for more data to inspect.")
	IngressForwarded = onIngress("hawser.dev/x-forwarded-headers", "a boolean", "`true`",
		"Adds X-Forwarded-For, -Port and -Proto on Octavia. An ALB always adds them.")
	IngressRedirect = onIngress("hawser.dev/redirect-to-https", "a boolean", "`false`",
		"Redirects HTTP to HTTPS, and serves nothing in plain text but ACME challenges.")
	IngressCertificateARNs = onIngress("hawser.dev/certificate-arns", "ARNs separated by commas",
		"the class's `certificate_arns`", "The ACM certificates of an ALB. The first is the default.")
	IngressMinTLSVersion = onIngress("hawser.dev/tls-min-version", "`1.2` or `1.3`", "the cloud's, which is 1.2",
		"The lowest version of TLS that the HTTPS listeners take.")
	IngressBarbicanCertificates = onIngress(
		"hawser.dev/barbican-certificates",
		"URLs separated by commas",
		"`terraform.barbican-certificates`",
		"Certificates that are in Barbican already. They follow those of `spec.tls`.",
	)
	IngressFlavor = onIngress("hawser.dev/flavor-id", "an Octavia flavor's ID", "`terraform.flavor-id`",
		"The load balancer's flavor. Changing it replaces the load balancer, after approval.")
	IngressAvailabilityZone = onIngress("hawser.dev/availability-zone", "an Octavia availability zone's name",
		"`terraform.availability-zone`", "Where the load balancer runs. Changing it replaces it, after approval.")
	IngressMemberSubnet = onIngress("hawser.dev/member-subnet-id", "a subnet's ID", "`terraform.member-subnet-id`",
		"The subnet through which Octavia reaches the nodes, if that is not the load balancer's own.")
	IngressNodeSelector = onIngress("hawser.dev/node-selector", "a label selector such as `role=edge`",
		"`terraform.node-selector`", "Only these nodes become members.")
	IngressConnectionLimit = onIngress("hawser.dev/connection-limit", "a number", "`terraform.connection-limit`",
		"The most connections that each Octavia listener takes at once.")
	IngressMonitorPath = declare(Doc{
		Key:     "hawser.dev/monitor-path",
		On:      "Ingress, Gateway or Service",
		Values:  "a path such as `/healthz`",
		Default: "`terraform.monitor-path`, or the pods' readiness probe",
		Help:    "Checks the members of HTTP pools with a GET of this path. 200 to 399 passes. A Service's own comes first.",
	})
	IngressIgnore = declare(Doc{
		Key: "hawser.dev/ignore-annotations", On: "Ingress, Gateway, route or Service",
		Values: "annotation keys separated by commas",
		Help:   "Serves the object as if it did not have these annotations of other controllers.",
	})
	IngressApprovePlan = onIngress("hawser.dev/approve-plan", "the hash from a `PlanHeld` event", "",
		"Lets that one held plan go ahead.")
	_ = onIngress(IngressVariablePrefix+"NAME", "any text", "",
		"Reaches a template as `var.extra[\"NAME\"]` or `.Extra.NAME`.")
)

// LoadBalancer is the label that ties a state Secret or a generated binding to a load balancer.
const LoadBalancer = "hawser.dev/load-balancer"

// LoadBalancerNamespace goes with LoadBalancer, on an object that is not in the load balancer's namespace.
const LoadBalancerNamespace = "hawser.dev/namespace"
