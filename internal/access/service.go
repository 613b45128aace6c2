package access

// Patching a Service puts the finalizer on it.
var serviceRules = []Rule{
	{LoadBalancerServices, Watched, "", "services", "", patch},
	{LoadBalancerServices, Watched, "", "services/status", "", patch},
}
