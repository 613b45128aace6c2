// Bench measures Hawser, and optionally the AWS Load Balancer Controller (the peer), against a real
// API server and the simulator.
//
//	make bench
//	make bench PEER=/path/to/controller BENCHFLAGS='-scenarios=upgrade -out=run.json -chart=run.svg'
//	go run ./test/bench -from=run.json -chart=run.svg
//
// # Method
//
// Each controller runs each scenario alone, on a new etcd, API server and simulator, with its
// default flags and no leader election. Both get the same TargetGroupBindings. The simulator has a
// round trip of 50 ms, and buckets of 20 + 4/s for writes and 200 + 50/s for reads. Groups start out
// holding their targets, and measuring begins once the controller has read every group and nothing
// has been written to Kubernetes or the cloud for two seconds.
//
// No kubelet or kube-controller-manager runs. The benchmark writes Pods and EndpointSlices in the
// order that they would: a new pod is listed as not ready before it is ready, and a leaving one as
// terminating before it goes. A wait runs from just before the EndpointSlice write to the arrival
// of the first successful call that names the target, on one clock. Memory is RssAnon from /proc, so
// the benchmark needs Linux.
//
// # Scenarios
//
//   - latency: one Service of 6 pods; every 300 ms a pod leaves or joins, 30 of each. The floor is
//     the median EndpointSlice write plus half the round trip.
//   - upgrade: 100 Services of 6 pods. Six times, 10 s apart, a pod of each of 30 Services
//     terminates, and its successor is ready 5 s later. Convergence counts from the first wave.
//     If the benchmark falls over a second behind its schedule, the machine was too busy to compare.
//   - upgrade-sleeping: the same, with pods that sleep for 30 s before they stop. The load balancer is
//     taken to send for 10 s after a deregistration, so a pod that waits over 20 s for it loses requests.
//   - deploy, deploy-200: 60 or 200 Deployments of 6 such pods roll at once, two pods at a time. A new
//     pod starts in 2 s and is healthy 10 s after its registration. When the controller opens its gate,
//     an old pod ends and the next new one starts. A rollout is over when its last gate opens.
//   - gates: 10 Services each get a pod with a readiness gate. The targets turn healthy at moments
//     spread evenly over 15 s, so that no polling interval is favoured.
//   - restart: 300 Services of 3 pods. Five lose a pod while the controller is down. The figure is
//     the median of three rounds, from starting the process to the last deregistration.
//   - memory: 50 bound Services of 6 pods, among 1,000 others of 10. Memory is sampled for 15 s from
//     the start: the peak, and the mean of the last second. Hawser runs again in a cluster without the
//     other Services' Pod objects; up to 2 MiB of difference counts as noise.
//
// The rest run for Hawser alone:
//
//   - stress: the upgrade with reads at 40 + 10/s, and the upgrade in two clusters that share
//     the buckets. These two run at the same time, since they mostly wait. The least mean
//     wait is that of both clusters' deregistrations, if no other call took a token.
//   - pools: 100 and 1,000 pools of 3 targets. CPU time and memory until settled; then 10 idle
//     seconds; then a target is removed by hand from 15 pools, and each repair is timed from
//     its pool's previous read, the worst case. The time to settle follows the read budget, so growth
//     is judged by CPU time.
//   - start, start-3000: a first start with 1,000 or 3,000 pools of 3 targets. Each pool has to be
//     read once, which sets the limit. After 3 s a user makes one more binding. Peak resident memory is
//     VmHWM, which includes the program's own pages.
//   - nodes: a first start with 50 NodePort bindings on 1,000 nodes, and then one node is deleted.
//   - targets: one empty pool that is to hold 100 or 1,000 targets, and then ten single changes.
//   - failover: two replicas with leader election, and 10 Services. The leader gets SIGTERM or SIGKILL,
//     five times each. A pod leaves once it has exited, and the wait runs from the signal.
//   - haproxy: a real HAProxy on a Unix socket, whose checks all go to loopback. In a backend of 10 and of 1,000
//     servers, 20 pods are replaced as in latency, and each wait ends when HAProxy logs the change. Then 200 backends
//     of 10 are reloaded five times without the set-up. A refill lasts from the new process's first answer until a
//     poll shows all servers up.
//   - heartbeat: 10 pools of instances and 10 of pods, while 10 nodes each post their status 10 times.
//     A drift read that falls in those two seconds may account for up to three passes.
//
// A missed goal is printed, not fatal. The exit status is 1 only if a scenario could not finish.
package main
