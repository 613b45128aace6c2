// Package elbsim simulates AWS target groups. It speaks the ELBv2, EC2 and STS wire protocols to
// the real SDK, and forwards real HTTP to loopback stand-ins for the targets. Its rules come from
// AWS's documentation and public reports; it has never been compared with a real account.
//
//	sim := elbsim.Run(t, elbsim.Options{Backends: kubelet.Resolve})
//	group := sim.AddGroup(elbsim.GroupOptions{Name: "web"}) // IPv4 addresses, behind an ALB
//	group.Register(elbsim.Target{ID: "10.0.0.5", Port: 80}) // a hand edit
//	// Start the controller with sim.Env(), point it at group.ARN, and then:
//	err := group.Holds("10.0.0.5:80", "10.0.16.1:8080")
//	removed := group.Calls().Of(elbsim.DeregisterTargets).Targets()
//
// The network: a new simulator has [DefaultVPC] in eu-west-1. [Sim.AddVPC] adds other VPCs, and
// with them other accounts, regions and partitions. Instances must be made known by
// [Sim.AddInstance]. [Sim.AddRole] and [Sim.AddUser] give ways into other accounts.
//
// A client can also call CreateTargetGroup and DeleteTargetGroup. Such a group is behind a load
// balancer of the same name at once, whose DNSName is the loopback address and port that it serves on.
// CreateSecurityGroup and DeleteSecurityGroup work in [DefaultVPC].
//
// Trouble: [Options] has latency, token buckets and lagging reads, and [Sim.Configure] changes them
// in mid-test. [Sim.Deny] withdraws permissions. [Sim.Inject] adds errors, lost replies, delays and
// hangs. [Group.Delete] and [Group.Recreate] pull a group away, and [Group.SetHealth] dictates what
// a target reports.
//
// Traffic: [Group.URL] is the load balancer, and [Group.StartLoad] sends it steady requests and
// counts them by target. [GroupOptions] has its lags and health checks. [Group.AddVM] adds a
// serving target that is no pod.
//
// [StartMoto] starts an emulator that others wrote, as a second opinion.
package elbsim
