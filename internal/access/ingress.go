package access

// Secrets and ConfigMaps are listed and watched one at a time, by name.
var ingressRules = []Rule{
	{Ingresses, Cluster, "networking.k8s.io", "ingressclasses", "", []string{"list", "watch"}},
	{Ingresses, Watched, "networking.k8s.io", "ingresses", "", []string{"get", "list", "watch", "patch"}},
	{Ingresses, Watched, "networking.k8s.io", "ingresses/status", "", []string{"patch"}},
	{Ingresses, Watched, "", "secrets", "", read},
	{Ingresses, Watched, "", "configmaps", "", read},
	{Ingresses, Watched, "", "events", "", []string{"create"}},
	{Ingresses, Own, "", "secrets", "", []string{"get", "list", "create", "update", "delete"}},
	{Ingresses, Own, "", "configmaps", "", read},
}
