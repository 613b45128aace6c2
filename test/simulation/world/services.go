package world

import (
	"slices"
	"strconv"
	"time"
)

// What happens to Services and EndpointSlices. An edit of one that does not exist does nothing.

// External is the Service without a selector.
const External = "external"

// NewNodePort returns a node port that no Service has had.
func (c *Cluster) NewNodePort() int32 { return 30000 + int32(c.World.next()) }

func (c *Cluster) newService(name string) *Service {
	s := &Service{
		Name: name, Namespace: Namespace, Selector: name, PortName: "http", TargetPort: "http",
		NodePort: c.NewNodePort(), UID: "s" + strconv.Itoa(c.World.next()),
	}
	if name == External {
		s.Selector = ""
	}
	return s
}

func (c *Cluster) addService(s *Service) {
	if c.Service(s.Name) == nil {
		c.Services = replaced(c.Services, nil, s)
		c.logObject("Service", s)
		c.changed()
	}
}

// CreateService makes a Service that selects the pods of its own name, unless it is External.
func (c *Cluster) CreateService(name string) { c.addService(c.newService(name)) }

// EditService changes a Service.
func (c *Cluster) EditService(name string, change func(*Service)) {
	if s := c.Service(name); s != nil {
		c.Services = edited(c.Services, s, change)
		c.logObject("Service", c.Service(name))
		c.changed()
	}
}

// DeleteService deletes a Service. Its hand-written slices stay.
func (c *Cluster) DeleteService(name string) {
	if s := c.Service(name); s != nil {
		c.World.Logf("%s: Service %s is deleted", c.Name, name)
		c.Services = replaced(c.Services, s, nil)
		c.changed()
	}
}

// ReplaceService is kubectl replace --force.
func (c *Cluster) ReplaceService(name string, gap time.Duration) {
	if s := c.Service(name); s != nil {
		c.DeleteService(name)
		c.World.After(gap, func() {
			next := *s
			next.UID = "s" + strconv.Itoa(c.World.next())
			if next.NodePort != 0 && c.ServiceAt(next.NodePort) != nil {
				next.NodePort = c.NewNodePort()
			}
			c.addService(&next)
		})
	}
}

// TakeNodePort has another namespace make a Service at a node port, if that is free.
func (c *Cluster) TakeNodePort(port int32) {
	if port != 0 && c.ServiceAt(port) == nil {
		s := c.newService("stranger" + strconv.Itoa(int(port)))
		s.Namespace, s.NodePort = "other", port
		c.addService(s)
	}
}

// LoseSlice deletes one of the controller's EndpointSlices. It is back after a while, or after the next change.
func (c *Cluster) LoseSlice(name string, gap time.Duration) {
	if s := c.Slice(name); s != nil {
		c.World.Logf("%s: slice %s is deleted", c.Name, name)
		c.Slices, c.SliceMissing = replaced(c.Slices, s, nil), true
		c.publish()
		c.World.After(gap, c.changed)
	}
}

// WriteSlice makes or edits a slice of the Service External.
func (c *Cluster) WriteSlice(name string, author Author, change func([]Endpoint) []Endpoint) {
	old, next := c.Slice(name), &Slice{Name: name, Service: External, Author: author, PortName: "http", Port: Port}
	if old != nil {
		next.Endpoints = slices.Clone(old.Endpoints)
	}
	next.Endpoints = change(next.Endpoints)
	c.Slices = replaced(c.Slices, old, next)
	c.logObject("slice", next)
	c.publish()
}

// DeleteSlice deletes a slice that the controller does not write again.
func (c *Cluster) DeleteSlice(name string) {
	if s := c.Slice(name); s != nil {
		c.World.Logf("%s: slice %s is deleted", c.Name, name)
		c.Slices = replaced(c.Slices, s, nil)
		c.publish()
	}
}

// RestoreSlices brings a Service's slices back from another cluster's backup. They name that cluster's pods, and
// Kubernetes deletes them after a while, since their owner does not exist here.
func (c *Cluster) RestoreSlices(from *Cluster, service string, lastFor time.Duration) {
	for _, s := range from.Slices {
		if s.Service != service || s.Author != ByController {
			continue
		}
		restored := *s
		restored.Name, restored.Author = s.Name+"-restored"+strconv.Itoa(c.World.next()), ByBackup
		c.Slices = replaced(c.Slices, nil, &restored)
		c.logObject("restored slice", &restored)
		c.World.After(lastFor, func() { c.DeleteSlice(restored.Name) })
	}
	c.publish()
}
