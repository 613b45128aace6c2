package world

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/api/v1beta1/drain"
)

// What users do to bindings and Drains.

// Spec is what a binding asks for.
type Spec = v1beta1.TargetBindingSpec

// Spec returns a binding's spec that names the pool by its ID.
func (p *Pool) Spec(service string, mode v1beta1.Mode) Spec {
	spec := Spec{Service: v1beta1.ServiceRef{Name: service}, Mode: mode}
	if p.Octavia {
		spec.Octavia = &v1beta1.OctaviaPool{PoolID: p.ID}
	} else {
		spec.AWS = &v1beta1.AWSPool{TargetGroupARN: p.ID}
	}
	return spec
}

// PoolRef returns the ID or the name by which a binding names its pool.
func PoolRef(spec *Spec) string {
	if spec.Octavia != nil {
		return spec.Octavia.PoolID
	}
	return cmp.Or(spec.AWS.TargetGroupARN, spec.AWS.TargetGroupName)
}

// PoolName returns the name in a pool's ID. A name stays as it is.
func PoolName(ref string) string {
	if _, rest, found := strings.Cut(ref, "/"); found {
		ref, _, _ = strings.Cut(rest, "/")
	}
	return ref
}

// RoleOf returns the role that a binding names, if any.
func RoleOf(spec *Spec) string {
	if spec.AWS == nil {
		return ""
	}
	return spec.AWS.RoleARN
}

func (c *Cluster) newMeta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name: name, UID: types.UID(strconv.Itoa(c.World.next())), CreationTimestamp: metav1.NewTime(c.World.Clock()),
	}
}

// Bind makes a binding, or replaces its spec.
func (c *Cluster) Bind(name string, spec Spec) {
	next := c.Binding(name).DeepCopy()
	if next == nil {
		next = &v1beta1.TargetBinding{ObjectMeta: c.newMeta(name)}
		next.Namespace, next.Finalizers = Namespace, []string{v1beta1.Finalizer}
		if c.Migrated {
			next.OwnerReferences = []metav1.OwnerReference{{
				APIVersion: "elbv2.k8s.aws/v1beta1", Kind: "TargetGroupBinding", Name: name, UID: "of-" + next.UID,
				Controller: new(true),
			}}
		}
	}
	if len(next.OwnerReferences) > 0 && next.Generation > 0 && PoolRef(&next.Spec) != PoolRef(&spec) {
		return // A TargetGroupBinding's group cannot be changed.
	}
	next.Spec = *spec.DeepCopy()
	next.Generation++
	next.Spec.SetDefaults()
	c.namedAFailingRole = c.namedAFailingRole || !c.RoleWorks(RoleOf(&spec))
	if c.World.Firewall != nil && spec.AWS != nil {
		source := &v1beta1.SecurityGroup{GroupID: SourceOf(PoolName(PoolRef(&spec)))}
		next.Spec.AWS.Networking = &v1beta1.Networking{
			Ingress: []v1beta1.NetworkingRule{{From: []v1beta1.NetworkingPeer{{SecurityGroup: source}}}},
		}
	}
	if c.World.Trace != nil {
		text, _ := json.Marshal(next.Spec)
		c.World.Logf("%s: binding %s: %s", c.Name, name, text)
	}
	c.storeBinding(name, next)
}

// EditBinding changes a binding, if it exists.
func (c *Cluster) EditBinding(name string, change func(*Spec)) {
	if b := c.Binding(name); b != nil {
		spec := b.Spec.DeepCopy()
		change(spec)
		c.Bind(name, *spec)
	}
}

// Unbind deletes a binding. It stays until its finalizer is released.
func (c *Cluster) Unbind(name string) {
	if next := c.Binding(name).DeepCopy(); next != nil && next.DeletionTimestamp == nil {
		next.DeletionTimestamp = new(metav1.NewTime(c.World.Clock()))
		next.Generation++
		c.World.Logf("%s: binding %s is deleted", c.Name, name)
		c.storeBinding(name, next)
	}
}

// UnbindAll deletes every binding, and interrupts a ReplaceBinding that still waits.
func (c *Cluster) UnbindAll() {
	c.uninstalling = true
	for _, b := range c.Bindings {
		c.Unbind(b.Name)
	}
}

// ForceOff deletes a binding, and takes its finalizer off.
func (c *Cluster) ForceOff(name string) {
	if c.Binding(name) != nil {
		c.World.Logf("%s: binding %s vanishes", c.Name, name)
		c.storeBinding(name, nil)
	}
}

// ReplaceBinding is kubectl replace --force, which waits a minute at most for the finalizer.
func (c *Cluster) ReplaceBinding(name string) {
	old := c.Binding(name)
	if old == nil {
		return
	}
	c.Unbind(name)
	giveUp := c.World.Now + time.Minute
	var poll func()
	poll = func() {
		if c.uninstalling {
			return
		}
		if now := c.Binding(name); now == nil {
			c.Bind(name, old.Spec)
		} else if now.UID == old.UID && c.World.Now < giveUp {
			c.World.After(time.Second, poll)
		}
	}
	c.World.After(time.Second, poll)
}

// storeBinding replaces a binding, or removes it for nil.
func (c *Cluster) storeBinding(name string, b *v1beta1.TargetBinding) {
	c.Bindings = replaced(c.Bindings, c.Binding(name), b)
	if b == nil {
		c.events = append(c.events, func(l Leader) { l.DeleteBinding(name) })
	} else {
		c.events = append(c.events, func(l Leader) { l.SetBinding(b) })
	}
	c.deliver()
}

// SetDrain makes or edits the cluster's Drain.
func (c *Cluster) SetDrain(spec drain.Spec) {
	next := &drain.Drain{ObjectMeta: c.newMeta("out")}
	if len(c.Drains) > 0 {
		next = c.Drains[0].DeepCopy()
	}
	next.Spec = spec
	next.Generation++
	c.World.Logf("%s: a Drain of the zones %v keeps %v", c.Name, spec.Zones, spec.Keep)
	c.storeDrains(next)
}

// Undrain deletes the Drain.
func (c *Cluster) Undrain() {
	if len(c.Drains) > 0 {
		c.World.Logf("%s: the Drain is deleted", c.Name)
		c.storeDrains()
	}
}

func (c *Cluster) storeDrains(all ...*drain.Drain) {
	c.Drains = all
	c.events = append(c.events, func(l Leader) { l.SetDrains(all) })
	c.deliver()
}
