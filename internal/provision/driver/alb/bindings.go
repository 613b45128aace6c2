package alb

import (
	"encoding/json"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/policy"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/model"
)

// output is the module's alb output.
type output struct {
	// TargetSource is the security group that the targets should let in, or empty.
	TargetSource string `json:"target_source"`
}

// PoolSpec implements driver.Driver.
func (d *Driver) PoolSpec(pool driver.BuiltPool) (v1beta1.TargetBindingSpec, bool) {
	group := &v1beta1.AWSPool{TargetGroupARN: pool.ID, Networking: d.networking(pool)}
	return v1beta1.TargetBindingSpec{AWS: group}, strings.HasPrefix(pool.ID, "arn:")
}

// networking lets the load balancer reach a pool's targets, and check them.
func (d *Driver) networking(pool driver.BuiltPool) *v1beta1.Networking {
	var built output
	err := json.Unmarshal(pool.Outputs.Driver, &built)
	if err != nil || built.TargetSource == "" || !d.SecurityGroups {
		return nil
	}
	// A binding that the policy refuses registers nothing, which is worse than one that has no rule.
	request := policy.Request{Namespace: pool.Namespace, Sources: []string{built.TargetSource}}
	request.Ref.PoolID = cloud.PoolID{Cloud: cloud.AWS, ID: pool.ID}
	request.Ref.Credentials = pool.Blueprint.Class.Credentials
	if d.Config.Policy.Check(request) != nil {
		return nil
	}
	return &v1beta1.Networking{Ingress: []v1beta1.NetworkingRule{{
		From:  []v1beta1.NetworkingPeer{{SecurityGroup: &v1beta1.SecurityGroup{GroupID: built.TargetSource}}},
		Ports: portsOf(pool.Feed.Pool),
	}}}
}

func portsOf(pool model.Pool) (ports []v1beta1.NetworkingPort) {
	traffic := new(intstr.FromString(v1beta1.TrafficPort))
	if pool.Protocol != model.UDP {
		ports = append(ports, v1beta1.NetworkingPort{Port: traffic})
	}
	if carriesUDP(pool) {
		ports = append(ports, v1beta1.NetworkingPort{Protocol: "UDP", Port: traffic})
	}
	if pool.Check.Port != 0 {
		ports = append(ports, v1beta1.NetworkingPort{Port: new(intstr.FromInt32(pool.Check.Port))})
	}
	return ports
}
