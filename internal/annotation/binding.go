package annotation

const bindingSources = "Service, TargetGroupBinding"

// OnBound has the On of each annotation that binds a Service to a pool that exists, or tunes that binding.
var OnBound = []string{"Service", bindingSources}

// What users write to get and tune bindings.
var (
	TargetGroup = declare(Doc{
		Key:    "hawser.dev/target-group",
		On:     "Service",
		Values: "an ARN, or `port=ARN` pairs separated by commas or lines",
		Help:   "Binds the Service to target groups. A port is a name or a number, and may name several groups. A bare ARN needs a Service with one port.",
	})
	HAProxyBackend = declare(Doc{
		Key:    "hawser.dev/haproxy-backend",
		On:     "Service",
		Values: "`NAME/BACKEND`, or `port=NAME/BACKEND` pairs separated by commas or lines",
		Help:   "Binds the Service to backends of the HAProxies that the configuration has under that name. Ports are as for `hawser.dev/target-group`.",
	})
	LegacyTargetGroup = declare(Doc{
		Key: "stg.monder.cc/target-group", On: "Service", Values: "an ARN",
		Help: "Binds every port of the Service to the group, as service-target-group does.",
	})
	Mode = declare(Doc{
		Key: "hawser.dev/mode", On: bindingSources, Values: "`Auto`, `Pod`, `Host`, `NodePort`", Default: "`Auto`",
		Help: "Sets `mode` on the generated bindings.",
	})
	Ownership = declare(Doc{
		Key: "hawser.dev/ownership", On: bindingSources, Values: "`Shared`, `Exclusive`",
		Default: "`Shared`; on a TargetGroupBinding, `Exclusive` unless it sets `multiClusterTargetGroup`",
		Help:    "Sets `ownership` on the generated bindings. On a Service, `Exclusive` needs a policy that allows it.",
	})
	DeletionPolicy = declare(Doc{
		Key: "hawser.dev/deletion-policy", On: bindingSources, Values: "`Deregister`, `Retain`",
		Default: "`Deregister`",
		Help:    "Sets `deletionPolicy` on the generated bindings.",
	})
	DrainDelay = declare(Doc{
		Key: "hawser.dev/drain-delay", On: bindingSources, Values: "a duration such as `30s`, or seconds",
		Default: "by kind of load balancer",
		Help:    "Sets `drain.delay` on the generated bindings.",
	})
	MinServing = declare(Doc{
		Key: "hawser.dev/min-serving", On: bindingSources, Values: "a count such as `2`, or a percentage",
		Default: "`50%`", Help: "Sets `minServing` on the generated bindings.",
	})
	Rollouts = declare(Doc{
		Key: "hawser.dev/rollouts", On: "Namespace, Pod", Label: true,
		Values: "`disabled`, `enabled` or `required` on a Namespace; `disabled` or `enabled` on a Pod",
		Help: "New pods of bound Services get a readiness gate and a preStop sleep, unless it is `disabled`. " +
			"While the webhook is unreachable, those pods wait; with `enabled` none does, and with `required` all do. " +
			"A pod with `enabled` gets the sleep before any Service selects it.",
	})
)

// The values of the label Rollouts.
const (
	RolloutsEnabled  = "enabled"
	RolloutsRequired = "required"
	RolloutsDisabled = "disabled"
)

// What Hawser writes for itself.
const (
	// Retired marks a generated binding that its source deleted on purpose.
	Retired = "hawser.dev/retired"
	// Inherited lists targets that another controller registered for a binding, until the ledger has them.
	Inherited = "hawser.dev/inherited-targets"
	// TakenOver marks a TargetGroupBinding whose earlier controller's record has been imported.
	TakenOver = "hawser.dev/taken-over"
	// ImportedFrom names the TargetGroupBinding that a binding replaces, and whose readiness gate it opens.
	ImportedFrom = "hawser.dev/imported-from"
	// Gated is a label on the pods that the webhook gave a gate.
	Gated = "hawser.dev/gated"
	// AddedGrace says how many seconds the webhook added to a pod's grace period, so that it adds them only once.
	AddedGrace = "hawser.dev/added-grace-seconds"
)

// ZoneID is the label of a node that carries its zone's ID, which unlike the zone's name is the same in every account.
const ZoneID = "topology.k8s.aws/zone-id"

// PortSyntax says, for a message, how a Service names the port to bind.
var PortSyntax = "<port>=<ARN> in " + TargetGroup + ", or <port>=<name>/<backend> in " + HAProxyBackend
