//go:build openstack

package openstack

import (
	"bytes"
	"cmp"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"software.sslmate.com/src/go-pkcs12"

	"hawser.dev/hawser/internal/provision/ingress"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/test/certs"
	"hawser.dev/hawser/test/provision/routing"
	"hawser.dev/hawser/test/provision/scene"
)

// object has the fields that tests read of anything in the lab.
type object struct {
	ID, Name, Description, Protocol, Provider, Address, Type string
	Status                                                   string `json:"provisioning_status"`
	On                                                       bool   `json:"admin_state_up"`
	Position, Weight, Delay, Timeout                         int
	Retries                                                  int               `json:"max_retries"`
	Port                                                     int               `json:"protocol_port"`
	Method                                                   string            `json:"lb_algorithm"`
	VIP                                                      string            `json:"vip_address"`
	VIPPort                                                  string            `json:"vip_port_id"`
	DefaultPool                                              string            `json:"default_pool_id"`
	Pool                                                     string            `json:"redirect_pool_id"`
	Redirect                                                 string            `json:"redirect_prefix"`
	Monitor                                                  string            `json:"healthmonitor_id"`
	Certificate                                              string            `json:"default_tls_container_ref"`
	SNI                                                      []string          `json:"sni_container_refs"`
	Headers                                                  map[string]string `json:"insert_headers"`
	Sources                                                  []string          `json:"allowed_cidrs"`
	ClientTimeout                                            int               `json:"timeout_client_data"`
	FloatingIP                                               string            `json:"floating_ip_address"`
	PortID                                                   string            `json:"port_id"`
	Groups                                                   []string          `json:"security_groups"`
	Remote                                                   string            `json:"remote_ip_prefix"`
	From                                                     int               `json:"port_range_min"`
	Health                                                   string            `json:"operating_status"`
	Path                                                     string            `json:"url_path"`
	Limit                                                    int               `json:"connection_limit"`
	Ref                                                      string            `json:"secret_ref"`

	children []object
	rules    []routing.Rule
}

func list[T any](address string) ([]T, error) {
	var reply map[string]json.RawMessage
	if err := openStack.Call(http.MethodGet, address, "", &reply); err != nil {
		return nil, err
	}
	collection, _, _ := strings.Cut(path.Base(address), "?")
	var items []T
	err := json.Unmarshal(reply[strings.ReplaceAll(collection, "-", "_")], &items)
	return items, err
}

func (w *world) list(address string) []object {
	w.Helper()
	items, err := list[object](address)
	w.Must(err)
	return items
}

// call sends a request, waiting out a load balancer's lock, and returns the one object in the reply.
func (w *world) call(method, address, body string, args ...any) (found object) {
	w.Helper()
	var raw map[string]json.RawMessage
	var out any = &raw
	if method == http.MethodDelete {
		out = nil
	}
	var err error
	w.Eventually(func() error {
		err = openStack.Call(method, address, fmt.Sprintf(body, args...), out)
		if err != nil && strings.Contains(err.Error(), "immutable") {
			return err
		}
		return nil
	})
	w.Must(err)
	for _, one := range raw {
		w.Must(json.Unmarshal(one, &found))
	}
	return found
}

// balancer is a load balancer as Octavia reports it. A listener's children are its policies in order, and a pool's its
// members.
type balancer struct {
	object
	listeners, pools map[string]object
}

func (w *world) balancers(name string) ([]object, error) {
	return list[object](fmt.Sprintf("/v2/lbaas/loadbalancers?name=kube_ingress_test_%s_%s", w.Namespace, name))
}

// read fails while the load balancer is locked, and unless there is exactly one.
func (w *world) read(name string) (*balancer, error) {
	found, err := w.balancers(name)
	if err != nil || len(found) != 1 || found[0].Status != "ACTIVE" {
		return nil, cmp.Or(err, fmt.Errorf("%d load balancers for %s, not one that is ACTIVE", len(found), name))
	}
	b := &balancer{object: found[0], listeners: map[string]object{}, pools: map[string]object{}}
	var errs []error
	each := func(address string) []object {
		items, err := list[object](address)
		errs = append(errs, err)
		return items
	}
	for _, l := range each("/v2/lbaas/listeners?loadbalancer_id=" + b.ID) {
		l.children = each("/v2/lbaas/l7policies?listener_id=" + l.ID)
		slices.SortFunc(l.children, func(x, y object) int { return x.Position - y.Position })
		for i, policy := range l.children {
			l.children[i].rules, err = list[routing.Rule]("/v2/lbaas/l7policies/" + policy.ID + "/rules")
			errs = append(errs, err)
		}
		b.listeners[fmt.Sprint(l.Protocol, ":", l.Port)] = l
	}
	for _, p := range each("/v2/lbaas/pools?loadbalancer_id=" + b.ID) {
		if p.Name == model.Unavailable.Key {
			continue // Every load balancer has it, and it never has a member.
		}
		p.children = each("/v2/lbaas/pools/" + p.ID + "/members")
		b.pools[p.ID] = p
	}
	return b, errors.Join(errs...)
}

// expect waits until the load balancer passes the checks.
func (w *world) expect(name string, checks ...func(*balancer) error) (b *balancer) {
	w.Helper()
	w.Eventually(func() (err error) {
		b, err = w.read(name)
		for _, check := range checks {
			if err == nil {
				err = check(b)
			}
		}
		if err != nil {
			time.Sleep(time.Second) // A read is many calls, and the lab is shared.
		}
		return err
	})
	return b
}

const plain, secure = "HTTP:80", "TERMINATED_HTTPS:443"

// route says where a request goes: to a Service, to a URL, to an empty pool, or nowhere.
func (b *balancer) route(listener string, r routing.Request) string {
	l := b.listeners[listener]
	if !l.On {
		return "refused"
	}
	pool := l.DefaultPool
	if i := slices.IndexFunc(l.children, func(p object) bool { return p.On && routing.Matches(p.rules, r) }); i >= 0 {
		pool = l.children[i].Pool
		if l.children[i].Redirect != "" {
			return l.children[i].Redirect
		}
	}
	if pool != "" && len(b.pools[pool].children) == 0 {
		return "an empty pool"
	}
	return routing.PoolService(b.pools[pool].Name)
}

func routes(listener string, spec networkingv1.IngressSpec) func(*balancer) error {
	return func(b *balancer) error {
		for _, r := range routing.Requests() {
			if err := scene.Equal(fmt.Sprint(listener, r), b.route(listener, r), routing.Service(spec, r)); err != nil {
				return err
			}
		}
		return nil
	}
}

func sends(listener, host, path, want string) func(*balancer) error {
	return func(b *balancer) error {
		return scene.Equal(listener+" "+host+path, b.route(listener, routing.Request{Host: host, Path: path}), want)
	}
}

func has(pools, policies int) func(*balancer) error {
	return func(b *balancer) error {
		return scene.Equal("pools and policies", []int{len(b.pools), len(b.listeners[plain].children)},
			[]int{pools, policies})
	}
}

func members(count int) func(*balancer) error {
	return func(b *balancer) (err error) {
		for _, pool := range b.pools {
			err = cmp.Or(err, scene.Equal("members of "+pool.Name, len(pool.children), count))
		}
		return err
	}
}

func (b *balancer) pool(name string) object {
	for _, pool := range b.pools {
		if pool.Name == name {
			return pool
		}
	}
	return object{}
}

// presents checks that the HTTPS listener has exactly these chains, the first as its default.
func presents(chains ...certs.Chain) func(*balancer) error {
	return func(b *balancer) error {
		l := b.listeners[secure]
		if !l.On {
			return errors.New("no HTTPS listener is on")
		}
		refs := slices.Concat([]string{l.Certificate},
			slices.DeleteFunc(slices.Clone(l.SNI), func(ref string) bool { return ref == l.Certificate }))
		for i, ref := range refs {
			var payload []byte
			err := openStack.Call(http.MethodGet, "/v1/secrets/"+path.Base(ref)+"/payload", "", &payload)
			if err != nil {
				return err
			}
			_, leaf, chain, err := pkcs12.DecodeChain(payload, "")
			if err != nil {
				return err
			}
			encode := func(der []byte) []byte { return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}) }
			at := slices.IndexFunc(chains, func(c certs.Chain) bool {
				return bytes.Equal(c.Leaf, encode(leaf.Raw)) && len(chain) == 1 &&
					bytes.Equal(c.Intermediate, encode(chain[0].Raw))
			})
			if at < 0 || (i == 0) != (at == 0) {
				return fmt.Errorf("certificate %d, for %s with %d intermediates, is not the expected one", i,
					leaf.Subject, len(chain))
			}
		}
		return scene.Equal("certificates", len(refs), len(chains))
	}
}

// mark is the description of what Hawser makes for an Ingress.
func (w *world) mark(name string) string {
	var system corev1.Namespace
	w.Must(w.Cluster.Client.Get(w.Context(), client.ObjectKey{Name: "kube-system"}, &system))
	return ingress.NewIdentity(w.Get(name), "test", string(system.UID)).OwnerTag()
}

func (w *world) uploads(mark string) []object { return w.list("/v1/secrets?name=" + mark + "%25") }

// inventory counts what carries a mark: load balancers, floating IPs, certificates, security groups and their rules.
func (w *world) inventory(mark string, want ...int) {
	w.Helper()
	w.Eventually(func() error {
		count := func(address string) int { return len(w.list(address + "?description=" + mark)) }
		return scene.Equal(
			"load balancers, floating IPs, certificates, groups, rules",
			[]int{
				count("/v2/lbaas/loadbalancers"),
				count(
					"/v2.0/floatingips",
				),
				len(w.uploads(mark)),
				count("/v2.0/security-groups"),
				count("/v2.0/security-group-rules"),
			},
			want,
		)
	})
}

// destroy deletes an Ingress, and checks that nothing is left.
func (w *world) destroy(name string) {
	w.Helper()
	mark := w.mark(name)
	w.Delete(name)
	w.Gone(name)
	w.inventory(mark, 0, 0, 0, 0, 0)
	w.Clean()
}
