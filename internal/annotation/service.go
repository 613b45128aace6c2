package annotation

// OnLoadBalancerService is the On of what only a Service of one of Hawser's classes takes.
const OnLoadBalancerService = "Service of type LoadBalancer"

// What users write to end TLS on the listeners of a Service. Such a Service also takes an Ingress's.
var (
	ServiceTLSSecret = declare(Doc{
		Key: "hawser.dev/tls-secret", On: OnLoadBalancerService, Values: "a Secret's name",
		Help: "The load balancer ends TLS, with the certificate in this Secret.",
	})
	ServiceTLSPorts = declare(Doc{
		Key:     "hawser.dev/tls-ports",
		On:      OnLoadBalancerService,
		Values:  "names or numbers of ports, separated by commas",
		Default: "every TCP port, if a certificate is named",
		Help:    "The ports on which the load balancer ends TLS.",
	})
)

// ClassPrefix starts each loadBalancerClass of Hawser's.
const ClassPrefix = "hawser.dev/"
