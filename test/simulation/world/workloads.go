package world

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/internal/cloud"
)

// What happens to pods and nodes. An edit of one that does not exist does nothing.

// Zones are those of the nodes.
var Zones = []string{"zone-a", "zone-b"}

// Address returns the nth address of the pods of all clusters.
func Address(n int) string { return "10.0.0." + strconv.Itoa(n) }

// IsFree reports whether no pod of any cluster has an address.
func (w *World) IsFree(address string) bool {
	return !slices.ContainsFunc(w.Clusters, func(c *Cluster) bool {
		return slices.ContainsFunc(c.Pods, func(p *Pod) bool { return p.Address == address })
	})
}

// AddPod starts a pod, on the first node unless it names one. It returns its name, or "" if its address is taken.
func (c *Cluster) AddPod(p Pod) string {
	w := c.World
	if p.Address != "" && !w.IsFree(p.Address) {
		return ""
	}
	if c.Node(p.Node) == nil {
		p.Node = c.Nodes[0].Name
	}
	serial := w.next()
	p.Name, p.ServerID = "p"+strconv.Itoa(serial), cloud.ServerID(serial)
	p.ProbeFails = p.ProbeFails || p.Address == ""
	p.ReadyCleared = c.Node(p.Node).Ready != corev1.ConditionTrue
	c.Pods = replaced(c.Pods, nil, &p)
	c.logObject("pod", &p)
	c.changed()
	return p.Name
}

func (c *Cluster) logObject(kind string, object any) {
	if c.World.Trace != nil {
		c.World.Logf("%s: %s %s", c.Name, kind, brief(object))
	}
}

// EditPod changes a pod.
func (c *Cluster) EditPod(name string, change func(*Pod)) {
	if p := c.Pod(name); p != nil {
		c.Pods = edited(c.Pods, p, func(p *Pod) {
			change(p)
			p.ProbeFails = p.ProbeFails || p.Address == ""
		})
		c.logObject("pod", c.Pod(name))
		c.changed()
	}
}

// DeletePod removes a pod at once.
func (c *Cluster) DeletePod(name string) {
	if p := c.Pod(name); p != nil {
		c.World.Logf("%s: pod %s is gone", c.Name, name)
		c.Pods = replaced(c.Pods, p, nil)
		c.changed()
	}
}

// Terminate deletes a pod gracefully. It goes a while after its sleep.
func (c *Cluster) Terminate(name string, linger time.Duration) {
	if p := c.Pod(name); p != nil && !p.Ended() {
		c.EditPod(name, func(p *Pod) { p.Terminating, p.TerminatingSince = true, c.World.Now })
		c.World.After(p.Sleep+linger, func() { c.DeletePod(name) })
	}
}

// NewNodeAddress returns an address that no node has had.
func (c *Cluster) NewNodeAddress() string {
	serial := c.World.next()
	return fmt.Sprintf("10.%d.%d.%d", c.Index+1, serial/250, serial%250)
}

func (c *Cluster) newNode() *Node {
	address, serial := c.NewNodeAddress(), c.World.serial
	return &Node{
		Name: "n" + strconv.Itoa(serial), Instance: "i-" + strconv.Itoa(serial), Zone: Pick(Zones, serial),
		Group: "web", Address: address, Ready: corev1.ConditionTrue,
	}
}

// EditNode changes a node.
func (c *Cluster) EditNode(name string, change func(*Node)) {
	if n := c.Node(name); n != nil {
		c.Nodes = edited(c.Nodes, n, change)
		c.logObject("node", c.Node(name))
		c.changed()
	}
}

// SetNodeReady has a node stop reporting, fail or come back. Its pods follow a moment later, and serve throughout.
func (c *Cluster) SetNodeReady(name string, ready corev1.ConditionStatus) {
	c.EditNode(name, func(n *Node) { n.Ready = ready })
	c.World.After(700*time.Millisecond, func() {
		for _, p := range c.Pods {
			if cleared := c.Node(p.Node).Ready != corev1.ConditionTrue; p.Node == name && p.ReadyCleared != cleared {
				c.EditPod(p.Name, func(p *Pod) { p.ReadyCleared = cleared })
			}
		}
	})
}

// ReplaceNode deletes a node with its pods, and adds another, which may get its name or its address.
func (c *Cluster) ReplaceNode(name string, sameName, sameAddress bool) {
	old, next := c.Node(name), c.newNode()
	if old == nil {
		return
	}
	if sameName {
		next.Name = old.Name
	}
	if sameAddress {
		next.Address = old.Address
	}
	c.World.Logf("%s: node %s is gone, with its pods", c.Name, name)
	c.Nodes = replaced(c.Nodes, old, next)
	c.Pods = slices.DeleteFunc(slices.Clone(c.Pods), func(p *Pod) bool { return p.Node == name })
	c.logObject("node", next)
	c.changed()
}

// brief prints the fields of a struct that are set.
func brief(pointer any) (text string) {
	for field, value := range reflect.ValueOf(pointer).Elem().Fields() {
		if !value.IsZero() {
			text += fmt.Sprintf("%s=%v ", field.Name, value)
		}
	}
	return text
}
