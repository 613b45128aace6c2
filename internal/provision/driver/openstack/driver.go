package openstack

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/gophercloud/gophercloud/v2"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/cloud/octavia"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/tofu"
)

// Resource types.
const (
	TypeLoadBalancer  = "openstack_lb_loadbalancer_v2"
	TypeListener      = "openstack_lb_listener_v2"
	TypePool          = "openstack_lb_pool_v2"
	TypeMonitor       = "openstack_lb_monitor_v2"
	TypePolicy        = "openstack_lb_l7policy_v2"
	TypeRule          = "openstack_lb_l7rule_v2"
	TypeFloatingIP    = "openstack_networking_floatingip_v2"
	TypeSecurityGroup = "openstack_networking_secgroup_v2"
	TypeGroupRule     = "openstack_networking_secgroup_rule_v2"
	TypeContainer     = "openstack_keymanager_container_v1"
	TypeSecret        = "openstack_keymanager_secret_v1"
)

// Driver implements driver.Driver. Its Describer part needs no Connector.
type Driver struct {
	Connector *octavia.Connector
}

var _ driver.Driver = (*Driver)(nil)

// Traits implements driver.Describer.
func (*Driver) Traits() driver.Traits {
	return driver.Traits{
		Name: Name, Provider: "openstack", PoolID: "an Octavia pool's ID", SwitchesRoutes: true,
		AddressTypes: []string{TypeLoadBalancer, TypeFloatingIP},
		// Changes in parallel would only take turns at the load balancer's lock.
		Parallelism: 1,
	}
}

// PoolSpec implements driver.Driver. A module that has a driver's output expects members on the class's subnet.
func (*Driver) PoolSpec(pool driver.BuiltPool) (v1beta1.TargetBindingSpec, bool) {
	spec := v1beta1.TargetBindingSpec{Octavia: &v1beta1.OctaviaPool{PoolID: pool.ID}}
	if len(pool.Outputs.Driver) > 0 {
		spec.Octavia.SubnetID = memberSubnet(pool.Blueprint.Class, pool.Blueprint.LoadBalancer)
		spec.Mode, spec.Octavia.MonitorPort = v1beta1.ModeNodePort, pool.Feed.Check.Port
		if pool.Feed.NodePort == 0 {
			spec.Mode = v1beta1.ModePod
		}
		// At each write, Octavia asks Neutron about every member that names a subnet. An amphora needs none for
		// its own, and these two kinds of member are served only by amphorae.
		onOwnSubnet := spec.Octavia.SubnetID == ownSubnet(pool.Blueprint.Class, pool.Blueprint.LoadBalancer.Settings)
		if onOwnSubnet && (pool.Feed.Weighted || spec.Mode == v1beta1.ModePod) {
			spec.Octavia.SubnetID = ""
		}
	}
	if pool.Feed.Weighted {
		spec.Octavia.Weight = &pool.Feed.Weight
	}
	return spec, uuid.Validate(pool.ID) == nil
}

// ownSubnet is the subnet of the load balancer's address.
func ownSubnet(class config.Class, settings model.Settings) string {
	return cmp.Or(first(settings.Subnets), class.Terraform.SubnetID)
}

func first(list []string) string {
	if len(list) == 0 {
		return ""
	}
	return list[0]
}

// memberSubnet is the subnet through which the load balancer reaches the nodes. lb may be nil.
func memberSubnet(class config.Class, lb *model.LoadBalancer) string {
	if lb != nil && lb.Settings.MemberSubnet != "" {
		return lb.Settings.MemberSubnet
	}
	return class.Terraform.SubnetID
}

// Environment implements driver.Driver.
func (d *Driver) Environment(ctx context.Context, credentials string, base []string) ([]string, string, error) {
	own, err := d.Connector.Environment(ctx, credentials)
	if err != nil && credentials == "" {
		return base, "", err
	}
	return append(tofu.Without(base, "OS_"), own...), octavia.ProviderSettings(own), err
}

// built is the module's octavia output.
type built struct {
	LoadBalancer  string            `json:"load_balancer"`
	VIPPort       string            `json:"vip_port"`
	FloatingIP    string            `json:"floating_ip"`
	SecurityGroup string            `json:"security_group"`
	Listeners     map[string]string `json:"listeners"`
}

// cloud is one step's view of a load balancer.
type cloud struct {
	*octavia.Session
	*driver.Job
	neutron *gophercloud.ServiceClient
	state   *tofu.State
	// known has the IDs in the state.
	known map[string]bool
	built built
}

func builtOf(job *driver.Job) (b built) {
	_ = json.Unmarshal(job.Record.Outputs.Driver, &b) // checkOutput reports an output of the wrong shape.
	return b
}

func (d *Driver) open(ctx context.Context, job *driver.Job) (*cloud, error) {
	session, err := d.Connector.Connect(ctx, job.Class.Credentials)
	if err != nil {
		return nil, err
	}
	// Seen from elsewhere, everything looks deleted: a run would build a second load balancer, and a destroy
	// would leak the first.
	record := job.Record
	otherProject := record.Project != session.Project()
	otherRegion := record.Region != "" && session.Region() != "" && record.Region != session.Region()
	if record.Project != "" && record.Outputs.Address() != "" && (otherProject || otherRegion) {
		return nil, problem.Errorf(problem.Invalid, "WrongProject",
			"the load balancer is in project %s of region %q, but the credentials are for project %s of region %q; "+
				"nothing is changed until they match",
			record.Project, record.Region, session.Project(), session.Region())
	}
	record.Project, record.Region = session.Project(), session.Region()

	c := &cloud{Session: session, Job: job, built: builtOf(job)}
	c.neutron, err = session.Neutron()
	if err != nil {
		return nil, err
	}
	c.state, err = record.State()
	if err != nil {
		return nil, err
	}
	c.known = c.state.IDs()
	return c, nil
}

// checkOutput makes sure that a module only has Hawser act on objects of its own.
func (c *cloud) checkOutput() error {
	// Its listeners are looked for on that load balancer only.
	if !c.known[c.built.LoadBalancer] || c.built.LoadBalancer == "" {
		return errors.New("a module with an octavia variable needs an octavia output " +
			"that lists its own resources, as the built-in module has")
	}
	return nil
}

// object holds the fields that the steps read of any Octavia or Neutron object.
type object struct {
	ID, Name, Description, Action, Direction string
	Protocol                                 string
	Status                                   string `json:"provisioning_status"`
	On                                       bool   `json:"admin_state_up"`
	Position                                 int
	Rules                                    []struct{ ID string }
	Monitor                                  string   `json:"healthmonitor_id"`
	DefaultPool                              string   `json:"default_pool_id"`
	Number                                   int      `json:"protocol_port"`
	Pool                                     string   `json:"redirect_pool_id"`
	Certificate                              string   `json:"default_tls_container_ref"`
	SNI                                      []string `json:"sni_container_refs"`
	PoolCA                                   string   `json:"ca_tls_container_ref"`
	ClientCA                                 string   `json:"client_ca_tls_container_ref"`
	Address                                  string   `json:"floating_ip_address"`
	Port                                     string   `json:"port_id"`
	Listener                                 string   `json:"listener_id"`
	Group                                    string   `json:"security_group_id"`
	LoadBalancers                            []struct{ ID string }
	Revision                                 int `json:"revision_number"`
}

// parts lists the listeners or the pools of a load balancer.
func (c *cloud) parts(ctx context.Context, collection, lb string) ([]object, error) {
	filter := url.Values{"loadbalancer_id": {lb}}
	all, err := octavia.List[object](ctx, c.Octavia, collection, filter, "lbaas", collection)
	return slices.DeleteFunc(all, func(o object) bool {
		return o.Status == octavia.Deleted || len(o.LoadBalancers) == 0 || o.LoadBalancers[0].ID != lb
	}), err
}

// policies lists a listener's policies in order.
func (c *cloud) policies(ctx context.Context, listener string) ([]object, error) {
	filter := url.Values{"listener_id": {listener}}
	all, err := octavia.List[object](ctx, c.Octavia, "l7policies", filter, "lbaas", "l7policies")
	all = slices.DeleteFunc(all, func(o object) bool { return o.Status == octavia.Deleted || o.Listener != listener })
	slices.SortFunc(all, func(a, b object) int { return a.Position - b.Position })
	return all, err
}

// marked lists the objects of a collection that carry this load balancer's mark. A server may ignore a filter, so
// the mark is checked again.
func (c *cloud) marked(
	ctx context.Context, client *gophercloud.ServiceClient, key string, path ...string,
) ([]object, error) {
	mark := c.Record.OwnerTag()
	all, err := octavia.List[object](ctx, client, key, url.Values{"description": {mark}}, path...)
	all = slices.DeleteFunc(all, func(o object) bool { return o.Description != mark || o.Status == octavia.Deleted })
	return all, err
}

var collections = map[string]string{
	"listener": "listeners", "pool": "pools", "l7policy": "l7policies", "healthmonitor": "healthmonitors",
}

// update changes a part of a load balancer.
func (c *cloud) update(ctx context.Context, lb, kind, id string, fields map[string]any) error {
	return c.updateAt(ctx, lb, kind, fields, collections[kind], id)
}

func (c *cloud) updateAt(ctx context.Context, lb, kind string, fields map[string]any, path ...string) error {
	address := c.Octavia.ServiceURL(append([]string{"lbaas"}, path...)...)
	doing := fmt.Sprintf("update %s %s", kind, path[len(path)-1])
	err := c.Write(ctx, lb, doing, func() error {
		options := &gophercloud.RequestOpts{OkCodes: []int{200, 202}}
		return discard(c.Octavia.Put(ctx, address, map[string]any{kind: fields}, nil, options))
	})
	if err != nil {
		return err
	}
	return c.confirm(ctx, address, kind, doing)
}

// confirm reads a part back. The load balancer stays ACTIVE when a change to a part fails.
func (c *cloud) confirm(ctx context.Context, address, kind, doing string) error {
	var reply map[string]object
	if err := discard(c.Octavia.Get(ctx, address, &reply, nil)); err != nil {
		return octavia.Explain(err, doing)
	}
	if reply[kind].Status == octavia.Failed {
		return fmt.Errorf("%s: Octavia left it in ERROR", doing)
	}
	return nil
}

// create adds a part to a load balancer, and returns its ID.
func (c *cloud) create(ctx context.Context, lb, kind string, fields map[string]any, path ...string) (string, error) {
	address, doing := c.Octavia.ServiceURL(append([]string{"lbaas"}, path...)...), "create a "+kind
	var reply map[string]object
	err := c.Write(ctx, lb, doing, func() error {
		options := &gophercloud.RequestOpts{OkCodes: []int{201, 202}}
		return discard(c.Octavia.Post(ctx, address, map[string]any{kind: fields}, &reply, options))
	})
	if err != nil {
		return "", err
	}
	id := reply[kind].ID
	if id == "" {
		return "", fmt.Errorf("%s: the reply is empty", doing)
	}
	return id, c.confirm(ctx, address+"/"+id, kind, doing)
}

// setAdminState switches a part on or off.
func (c *cloud) setAdminState(ctx context.Context, lb, kind, id string, on bool) error {
	return c.update(ctx, lb, kind, id, map[string]any{"admin_state_up": on})
}

// remove deletes a part of a load balancer, if it is still there. A failure shows only in the part, as with update.
func (c *cloud) remove(ctx context.Context, lb string, path ...string) error {
	address := c.Octavia.ServiceURL(append([]string{"lbaas"}, path...)...)
	doing := "delete " + strings.Join(path, " ")
	if err := c.Write(ctx, lb, doing, func() error { return deleteAt(ctx, c.Octavia, address) }); err != nil {
		return err
	}
	var reply map[string]object
	if err := discard(c.Octavia.Get(ctx, address, &reply, nil)); err != nil && !octavia.IsGone(err) {
		return octavia.Explain(err, doing)
	}
	for _, part := range reply {
		if part.Status != octavia.Deleted {
			return fmt.Errorf("%s: Octavia left it in %s", doing, part.Status)
		}
	}
	return nil
}

func deleteAt(ctx context.Context, client *gophercloud.ServiceClient, address string) error {
	if err := discard(client.Delete(ctx, address, nil)); err != nil && !octavia.IsGone(err) {
		return octavia.Explain(err, "delete "+address)
	}
	return nil
}

// discard drops a reply whose body the SDK has already read. The linter only sees that within one package.
func discard(reply *http.Response, err error) error {
	if reply != nil {
		reply.Body.Close()
	}
	return err
}
