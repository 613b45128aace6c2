// Package sandbox runs a real Kubernetes control plane on loopback, with a stand-in for the nodes.
//
// A test package starts one cluster in TestMain, and its tests run in parallel in namespaces of
// their own:
//
//	cluster, err := sandbox.Start(ctx, sandbox.Options{Controllers: true, CRDs: []string{"config/crd"}})
//	defer cluster.Stop()
//	kubelet, err := cluster.StartKubelet(ctx, sandbox.KubeletOptions{})
//	node, err := kubelet.AddNode(ctx, sandbox.Node{Zone: "eu-west-1a"})
//
//	ns, err := cluster.NewNamespace(ctx, "web", nil)
//	sim := elbsim.Run(t, elbsim.Options{Backends: kubelet.Resolve})
//	hawser := cluster.RunHawser(t, sandbox.HawserOptions{
//		Namespace: ns, Args: []string{"--namespaces=" + ns}, Env: sim.Env(),
//	})
//	err = cluster.Client.Create(ctx, sandbox.Deployment(ns, "web", 3))
//	err = cluster.Client.Create(ctx, sandbox.Service(ns, "web"))
//	sandbox.Eventually(t, func() error { ... })
//
// [Cluster] has the clients, service accounts' kubeconfigs, manifests, the pod webhook and API
// server restarts. [Kubelet] runs no containers: each pod is an HTTP server on loopback, and
// [Kubelet.Resolve] maps a load balancer's target to it. Pod and node addresses are data, and
// nothing dials them.
package sandbox
