package render

import (
	"cmp"
	"maps"

	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/template"
)

// ListenersVariable is the variable by which a module says that it knows the full model. One without it gets routes
// and pools in the form that it was written for, and is never asked for what that form cannot say.
const ListenersVariable = "http_listeners"

type object = map[string]any

// variables are those of a plain module. Nothing is null, so that a module needs no checks.
func variables(id model.Identity, lb *model.LoadBalancer, full bool) object {
	s := lb.Settings
	certificates := []object{}
	for _, c := range lb.Certificates {
		if b := c.Bundle; b != nil {
			certificates = append(certificates, object{
				"name": c.Name(), "certificate": b.LeafPEM(), "chain": b.ChainPEM(), "private_key": b.KeyPEM,
			})
		}
	}
	extra, timeouts := map[string]string{}, map[string]int{}
	maps.Copy(extra, s.Extra)
	maps.Copy(timeouts, s.Timeouts)
	return object{
		"id":                    id.ID,
		"unique_id":             id.CloudID(),
		"name":                  id.Name,
		"description":           id.Description,
		"owner":                 id.OwnerTag(),
		"namespace":             id.Namespace,
		"internal":              s.Internal,
		"floating_ip":           s.FloatingIP,
		"allowed_source_ranges": append([]string{}, s.SourceRanges...),
		"http":                  !s.SkipHTTP,
		"redirect_to_https":     s.RedirectToHTTPS,
		"x_forwarded_headers":   s.Forwarded,
		"method":                cmp.Or(s.Method, "ROUND_ROBIN"),
		"timeouts":              timeouts,
		"extra":                 extra,
		"pools":                 poolValues(id, lb, full),
		ListenersVariable:       listenerValues(lb),
		"default_pool":          lb.DefaultPool(),
		"routes":                routeValues(lb, full),
		"ports":                 portValues(lb, full),
		"certificates":          certificates,
		"certificate_arns":      append([]string{}, s.CertificateARNs...),
	}
}

func poolValues(id model.Identity, lb *model.LoadBalancer, full bool) object {
	pools := object{}
	for _, p := range lb.CloudPools() {
		pool := object{"protocol": p.Protocol, "service": p.Service, "port": p.Port, "node_port": p.NodePort}
		if full {
			pool["namespace"] = cmp.Or(p.Namespace, id.Namespace)
		}
		if p.Mixed {
			var nodePorts []int32
			for _, share := range p.Shares {
				nodePorts = append(nodePorts, share.NodePort)
			}
			pool["node_ports"] = nodePorts
		}
		pools[p.Key] = pool
	}
	return pools
}

// builtPools is poolValues for a fingerprint. The bindings follow a new node port, so it starts a run only of a module
// that uses one.
func builtPools(id model.Identity, lb *model.LoadBalancer, module *template.Module) object {
	if module.Mentions("node_port") {
		return poolValues(id, lb, true)
	}
	return poolValues(id, lb.MapPools(func(pool *model.Pool) {
		pool.NodePort = 0
		for i := range pool.Shares {
			pool.Shares[i].NodePort = 0
		}
	}), true)
}

func listenerValues(lb *model.LoadBalancer) object {
	listeners := object{}
	for _, l := range lb.HTTPListeners() {
		protocol, names := "HTTP", []string{}
		if l.TLS {
			protocol = "HTTPS"
		}
		for _, c := range lb.CertificatesOf(l) {
			names = append(names, c.Name())
		}
		listeners[l.Key()] = object{
			"protocol": protocol, "port": l.Port, "certificates": names, "stored_certificates": l.Stored(),
		}
	}
	return listeners
}

func routeValues(lb *model.LoadBalancer, full bool) []object {
	routes := []object{}
	for _, r := range lb.Routes {
		if r.Off || r.Redirect {
			continue
		}
		route := object{
			"key": r.Key(), "host": r.Host, "path": r.Path, "path_type": r.Type,
			"pool": r.Backend.Pool, "priority": r.Priority,
		}
		if full {
			route["listener"], route["any_depth"], route["method"] = r.Listener, r.AnyDepth, r.Method
			route["headers"], route["query"] = r.Headers.Map(), r.Query.Map()
			route["pool"], route["weights"] = destination(lb, r.Backend)
			reply := r.Reply
			route["reply"] = object{
				"status": reply.Status,
				"scheme": reply.Scheme,
				"host":   reply.Host,
				"port":   reply.Port,
				"path":   reply.Path,
			}
		}
		routes = append(routes, route)
	}
	return routes
}

func portValues(lb *model.LoadBalancer, full bool) object {
	ports := object{}
	for _, p := range lb.Ports {
		port := object{"protocol": p.Protocol, "port": p.Port, "pool": p.Backend.Pool}
		if full {
			port["pool"], port["weights"] = destination(lb, p.Backend)
		}
		ports[p.Key()] = port
	}
	return ports
}

// destination returns the one pool that gets a backend's requests, or else the weights of several by their keys.
func destination(lb *model.LoadBalancer, backend model.Backend) (string, map[string]int32) {
	weights := map[string]int32{}
	pool, _ := lb.Pool(backend.Pool)
	parts := pool.Parts()
	if len(parts) == 1 {
		return backend.Pool, weights
	}
	for _, part := range parts {
		weights[part.Key] = part.Weight
	}
	return "", weights
}

func memberValues(nodes []model.Node) object {
	members := object{}
	for _, n := range nodes {
		members[n.Name] = object{"address": n.Address, "instance_id": n.InstanceID}
	}
	return members
}
