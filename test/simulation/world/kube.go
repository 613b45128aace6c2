package world

import (
	"encoding/base64"
	"encoding/binary"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// The objects as the API server shows them.

var podPorts = []corev1.ContainerPort{
	{Name: "http", ContainerPort: Port, HostPort: Port + HostPortOffset},
	{Name: "admin", ContainerPort: AdminPort, HostPort: AdminPort + HostPortOffset},
}

func status(holds bool) corev1.ConditionStatus {
	if holds {
		return corev1.ConditionTrue
	}
	return corev1.ConditionFalse
}

// Object returns the Pod.
func (p *Pod) Object() *corev1.Pod {
	const grace = time.Minute
	server := corev1.Container{Name: "server", Ports: podPorts}
	if p.Sleep > 0 {
		sleep := &corev1.SleepAction{Seconds: int64(p.Sleep.Seconds())}
		server.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: sleep}}
	}
	if p.ServerID != 0 {
		id := base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint64(nil, uint64(p.ServerID)))
		server.Env = []corev1.EnvVar{{Name: "AWS_LBC_QUIC_SERVER_ID", Value: id}}
	}
	out := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: p.Name, Namespace: Namespace, UID: types.UID(p.Name), Labels: map[string]string{"app": p.App},
		},
		Spec: corev1.PodSpec{
			NodeName: p.Node, Containers: []corev1.Container{server},
			TerminationGracePeriodSeconds: new(int64(grace.Seconds())),
		},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{
			{Type: corev1.PodReady, Status: status(p.Ready() && !p.Finished)},
			{Type: corev1.ContainersReady, Status: status(!p.ProbeFails && !p.Finished)},
		}},
	}
	if p.Address == "" {
		out.Status.Phase = corev1.PodPending
	} else if !p.Hidden {
		out.Status.PodIP, out.Status.PodIPs = p.Address, []corev1.PodIP{{IP: p.Address}}
	}
	if p.Finished {
		out.Status.Phase = corev1.PodFailed
	}
	if p.Terminating {
		out.DeletionTimestamp = &metav1.Time{Time: epoch.Add(p.TerminatingSince + grace)}
		out.DeletionGracePeriodSeconds = out.Spec.TerminationGracePeriodSeconds
	}
	if p.Gate != "" {
		gate := corev1.PodConditionType("hawser.dev/" + p.Gate)
		out.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: gate}}
		out.Status.Conditions = append(out.Status.Conditions,
			corev1.PodCondition{Type: gate, Status: status(p.GateOpen)})
	}
	return out
}

// Object returns the Node.
func (n *Node) Object() *corev1.Node {
	out := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: n.Name, UID: types.UID(n.Instance),
			Labels: map[string]string{"group": n.Group, corev1.LabelTopologyZone: n.Zone},
		},
		Spec:   corev1.NodeSpec{ProviderID: "aws:///" + n.Zone + "/" + n.Instance, Unschedulable: n.Cordoned},
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: n.Ready}}},
	}
	for _, address := range []string{n.Storage, n.Address} {
		if address != "" && !n.Hidden {
			out.Status.Addresses = append(out.Status.Addresses,
				corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: address})
		}
	}
	if n.Tainted {
		out.Spec.Taints = []corev1.Taint{{Key: "ToBeDeletedByClusterAutoscaler", Effect: corev1.TaintEffectNoSchedule}}
	}
	return out
}

// Object returns the Service.
func (s *Service) Object() *corev1.Service {
	out := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: s.Name, Namespace: s.Namespace, UID: types.UID(s.UID)},
		Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeClusterIP, Ports: []corev1.ServicePort{
			{Name: s.PortName, Port: 80, TargetPort: intstr.Parse(s.TargetPort), NodePort: s.NodePort},
		}},
	}
	if s.Selector != "" {
		out.Spec.Selector = map[string]string{"app": s.Selector}
	}
	if s.NodePort != 0 {
		out.Spec.Type = corev1.ServiceTypeNodePort
	}
	if s.NodePort != 0 && s.Local {
		out.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
	}
	if s.SecondPort {
		out.Spec.Ports = append(out.Spec.Ports,
			corev1.ServicePort{Name: "metrics", Port: 90, TargetPort: intstr.FromInt32(AdminPort)})
	}
	return out
}

var managers = [...]string{
	ByController: "endpointslice-controller.k8s.io", ByBackup: "endpointslice-controller.k8s.io",
	ByMirroring: "endpointslicemirroring-controller.k8s.io", ByHand: "someone",
}

// Object returns the EndpointSlice.
func (s *Slice) Object() *discoveryv1.EndpointSlice {
	out := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{Name: s.Name, Namespace: Namespace, Labels: map[string]string{
			discoveryv1.LabelServiceName: s.Service, discoveryv1.LabelManagedBy: managers[s.Author],
		}},
		AddressType: discoveryv1.AddressTypeIPv4,
	}
	if s.ListsHostNames() {
		out.AddressType = discoveryv1.AddressTypeFQDN
	}
	if s.Owner != "" {
		out.OwnerReferences = []metav1.OwnerReference{
			{APIVersion: "v1", Kind: "Service", Name: s.Service, UID: types.UID(s.Owner), Controller: new(true)},
		}
	}
	if s.Port != 0 {
		out.Ports = []discoveryv1.EndpointPort{{Name: &s.PortName, Port: &s.Port}}
	}
	for _, e := range s.Endpoints {
		endpoint := discoveryv1.Endpoint{
			Addresses:  []string{e.Address},
			Conditions: discoveryv1.EndpointConditions{Ready: &e.Ready, Terminating: &e.Terminating},
		}
		if e.Pod != "" {
			endpoint.NodeName = &e.Node
			endpoint.TargetRef = &corev1.ObjectReference{
				Kind: "Pod", Namespace: Namespace, Name: e.Pod, UID: types.UID(e.Pod),
			}
		}
		out.Endpoints = append(out.Endpoints, endpoint)
	}
	return out
}
