package simulation

import (
	"encoding/json"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"hawser.dev/hawser/api/v1beta1"
)

// What users do to bindings in a history.

func (c *cluster) apply(name string, change func(*v1beta1.TargetBindingSpec)) {
	next := &v1beta1.TargetBinding{ObjectMeta: metav1.ObjectMeta{
		Name: name, UID: types.UID(strconv.Itoa(c.w.next())), CreationTimestamp: metav1.Time{Time: c.w.now},
	}}
	if have := c.bindings[name]; have != nil {
		next = have.DeepCopy()
	}
	change(&next.Spec)
	c.w.addNetworking(&next.Spec)
	next.Generation++
	c.exclusive = c.exclusive || next.Spec.Ownership == v1beta1.OwnershipExclusive
	c.leavesRules = c.leavesRules || next.Spec.Suspend || next.Spec.DeletionPolicy == v1beta1.DeletionRetain
	if c.w.trace != nil {
		spec, _ := json.Marshal(next.Spec)
		c.w.logf("%s: binding %s: %s", c.name, name, spec)
	}
	c.store(name, next)
}

// bind makes a binding, or points it at another Service or group.
func (c *cluster) bind(a, b int) {
	groupName := pick(groupNames, b)
	if groupName == "solo" && c.index != 0 {
		groupName = "a"
	}
	c.apply(pick(bindingNames, a), func(spec *v1beta1.TargetBindingSpec) {
		*spec = v1beta1.TargetBindingSpec{
			Service: v1beta1.ServiceRef{Name: pick(serviceNames, a/3)},
			AWS:     &v1beta1.AWSPool{TargetGroupName: groupName},
			Mode: pick([]v1beta1.Mode{v1beta1.ModePod, v1beta1.ModeNodePort, v1beta1.ModePod, v1beta1.ModeHost},
				a/6),
		}
		if g := c.w.find(groupName); g != nil && b/3%3 > 0 {
			spec.AWS = &v1beta1.AWSPool{TargetGroupARN: g.arn}
		}
		spec.AWS.RoleARN = pick([]string{"", "", goodRole, "", deniedRole, "", "", otherAccountsRole}, a/24)
		if groupName == "solo" && b/9%3 > 0 {
			spec.Ownership = v1beta1.OwnershipExclusive
		}
	})
}

func (c *cluster) editBinding(a, b int) {
	name := pick(bindingNames, a%4)
	if c.bindings[name] == nil {
		return
	}
	c.apply(name, func(spec *v1beta1.TargetBindingSpec) {
		switch n := b / 7; b % 7 {
		case 0:
			spec.Service.Name = pick([]string{"wbe", "web", "api"}, n)
		case 1:
			spec.Service.Port = pick([]*intstr.IntOrString{new(intstr.Parse("htpt")), new(intstr.Parse("http")), nil},
				n)
		case 2:
			spec.Mode = pick([]v1beta1.Mode{v1beta1.ModeNodePort, v1beta1.ModePod, v1beta1.ModeHost}, n)
		case 3:
			spec.NodeSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"pool": pick([]string{"wbe",
				"web"}, n)}}
		case 4:
			spec.DeletionPolicy = pick([]v1beta1.DeletionPolicy{v1beta1.DeletionRetain, v1beta1.DeletionDeregister}, n)
		case 5:
			spec.Suspend = !spec.Suspend
		default:
			spec.MinServing = new(intstr.Parse(pick([]string{"0", "75%", "50%"}, n)))
		}
	})
}

// renameBinding deletes a binding, and makes the same under another name in the same apply.
func (c *cluster) renameBinding(a, b int) {
	old, to := c.bindings[pick(bindingNames, a)], pick(bindingNames, a+1)
	if old == nil || c.bindings[to] != nil {
		return
	}
	c.unbind(a, 0)
	c.w.after(pick(pauses[:6], b), func() {
		c.apply(to, func(spec *v1beta1.TargetBindingSpec) { *spec = *old.Spec.DeepCopy() })
	})
}

// unbind deletes a binding, now and then with its finalizer forced off.
func (c *cluster) unbind(a, b int) {
	name := pick(bindingNames, a)
	switch have := c.bindings[name]; {
	case have == nil:
	case b%3 == 2:
		c.w.logf("%s: binding %s vanishes", c.name, name)
		c.store(name, nil)
	case have.DeletionTimestamp == nil:
		next := have.DeepCopy()
		next.DeletionTimestamp = &metav1.Time{Time: c.w.now}
		next.Generation++
		c.w.logf("%s: binding %s is deleted", c.name, name)
		c.store(name, next)
	}
}
