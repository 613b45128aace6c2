package openstack

import (
	"context"
	"slices"
	"strings"

	"hawser.dev/hawser/internal/provision/model"
)

// caMark tells a CA's name in Barbican from a certificate's.
const caMark = ":ca-"

func caName(id model.Identity, ca model.CA) string { return id.OwnerTag() + caMark + ca.Fingerprint() }

func isCAName(name string) bool { return strings.Contains(name, caMark) }

// casOf lists the CAs that a load balancer checks its peers against, each once.
func casOf(lb *model.LoadBalancer) (all []model.CA) {
	for _, pool := range lb.Pools {
		all = append(all, pool.CA)
	}
	for _, l := range lb.HTTPListeners() {
		all = append(all, lb.Settings.Handshakes[l.Key()].Clients.CA)
	}
	slices.Sort(all)
	return slices.DeleteFunc(slices.Compact(all), func(ca model.CA) bool { return ca == "" })
}

// uploadCAs returns their references.
func (c *cloud) uploadCAs(ctx context.Context) (map[model.CA]string, error) {
	refs := map[model.CA]string{}
	for _, ca := range casOf(c.LoadBalancer) {
		ref, err := c.store(
			ctx,
			caName(c.Record.Identity, ca),
			"a CA",
			func() ([]byte, error) { return []byte(ca), nil },
		)
		if err != nil {
			return nil, err
		}
		refs[ca] = ref
	}
	return refs, nil
}

// referToCAs gives each part of the value that has a CA the reference to it.
func (v *value) referToCAs(lb *model.LoadBalancer, ref func(model.CA) string) {
	for _, pool := range lb.Pools {
		if options := v.Pools[pool.Key]; pool.CA != "" {
			options.CA = ref(pool.CA)
			v.Pools[pool.Key] = options
		}
	}
	for key, l := range v.Listeners {
		if ca := lb.Settings.Handshakes[key].Clients.CA; ca != "" {
			// These tell the backend who the client is, and replace any that the client sends.
			l.Headers["X-SSL-Client-DN"], l.Headers["X-SSL-Client-SHA1"] = "true", "true"
			l.ClientCA = ref(ca)
			v.Listeners[key] = l
		}
	}
}
