// Package state stores all that Hawser knows about one load balancer, in one Secret.
package state

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/template"
	"hawser.dev/hawser/internal/provision/tofu"
)

const (
	// Version is the newest format. This release reads each earlier one, since a format only adds fields.
	Version = 6
	// MaxSize is the compressed size past which no apply starts. It leaves a run room below a Secret's 1 MiB.
	MaxSize = 700 << 10

	maxExpandedSize = 128 << 20
)

// Record is one load balancer.
type Record struct {
	model.Identity
	// Blueprint is what the latest apply was made from, and Serving what takes requests.
	Blueprint *Blueprint          `json:"blueprint,omitempty"`
	Serving   *model.LoadBalancer `json:"serving,omitempty"`
	// Fingerprint covers the inputs of the latest run. It is empty from the start of an apply until all
	// of it has succeeded.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Creating lists what an apply set out to create, until its state is safely stored.
	Creating string  `json:"creating,omitempty"`
	Outputs  Outputs `json:"outputs,omitzero"`

	// Drivers have acted for this load balancer, in the Project and Region, and must clean up after it.
	Drivers []string `json:"drivers,omitempty"`
	Project string   `json:"project,omitempty"`
	Region  string   `json:"region,omitempty"`
	// Uploads names certificates, each listed here before it is sent.
	Uploads []string `json:"uploads,omitempty"`
	// ACM has the certificates that were imported there, each listed here before it is sent.
	ACM map[string]ImportedCertificate `json:"acm,omitempty"`
	// Bundles are the files of CAs in S3, each as BUCKET/KEY, and listed here before it is sent.
	Bundles []string `json:"bundles,omitempty"`
	// Imported is set if another controller built it. Inherited is what that left, to be removed once replaced.
	Imported  bool     `json:"imported,omitempty"`
	Inherited []Object `json:"inherited,omitempty"`

	// Owners are the UIDs of the objects that it was last built for. Their finalizers can be stripped; this cannot.
	Owners []types.UID `json:"owners,omitempty"`
	// Definitions are the UIDs of the CRDs that its objects had, by name. What went with a CRD, no user has deleted.
	Definitions map[string]types.UID `json:"definitions,omitempty"`
	// Unclaimed marks a restored record that no owner has asked for yet. It is not destroyed for the lack of one.
	Unclaimed bool `json:"unclaimed,omitempty"`
	// Keeper is the cluster that it was restored into. Cluster stays, since the marks in the cloud have that.
	Keeper string `json:"keeper,omitempty"`
	// Providers pins the version of each provider, by its source address without a registry.
	Providers map[string]string `json:"providers,omitempty"`
	// Refused has the certificates that the cloud would not take.
	Refused model.Refusals `json:"refused,omitempty"`
	// LastRun and Trouble are for `hawser status`. Trouble is why the owners do not have all that they ask for.
	LastRun Run     `json:"lastRun,omitzero"`
	Trouble Trouble `json:"trouble,omitzero"`

	// Tofu is OpenTofu's own state.
	Tofu json.RawMessage `json:"tofu,omitempty"`

	stored
}

// ImportedCertificate is empty until ACM has answered. Fingerprint is that of what ACM was last given.
type ImportedCertificate struct {
	ARN         string `json:"arn,omitempty"`
	Fingerprint string `json:"fingerprint,omitempty"`
}

// Run is an apply that has ended. Error is empty if it succeeded.
type Run struct {
	At    time.Time `json:"at"`
	Plan  string    `json:"plan"`
	Error string    `json:"error,omitempty"`
}

// Trouble is the reason and the message of an event.
type Trouble struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// Hold is a change that needs approval for what it means, whatever its plan shows.
type Hold struct {
	Hash, Why string
	// LosesAddress means that Why says so, and that the approval covers it.
	LosesAddress bool
}

// Blueprint is all that a run is made from, apart from secrets and nodes.
type Blueprint struct {
	Template  template.Source `json:"template"`
	ClassName string          `json:"className"`
	Class     config.Class    `json:"class"`
	// Configured says whether the class had an entry in the configuration.
	Configured   bool                `json:"configured,omitempty"`
	LoadBalancer *model.LoadBalancer `json:"loadBalancer"`
	// Hold may be nil.
	Hold *Hold `json:"-"`
	// Interim means that it is a step on the way, so that the next one is due without any edit.
	Interim bool `json:"-"`
}

// With returns the blueprint with another load balancer.
func (b *Blueprint) With(lb *model.LoadBalancer) *Blueprint {
	changed := *b
	changed.LoadBalancer = lb
	return &changed
}

// Object is something in the cloud, by its resource type and ID.
type Object struct {
	Type string `json:"type"`
	ID   string `json:"id"`
}

// Outputs are a module's outputs after its last good apply.
type Outputs struct {
	IP       string            `json:"ip,omitempty"`
	Hostname string            `json:"hostname,omitempty"`
	Pools    map[string]string `json:"pools,omitempty"`
	// Listeners has the keys of those that were built. It is nil if an earlier release made that apply.
	Listeners []string `json:"listeners,omitzero"`
	// Driver is the output that has the name of the module's driver.
	Driver json.RawMessage `json:"driver,omitempty"`
}

// Address is the IP address, or else the host name. It is empty until the load balancer is built.
func (o Outputs) Address() string { return cmp.Or(o.IP, o.Hostname) }

// ReadOutputs checks a state's outputs. Errors never quote them: a template could put a secret there.
func ReadOutputs(state *tofu.State, driver string) (Outputs, error) {
	out := Outputs{Driver: state.Outputs[driver].Value}
	for name, into := range map[string]any{"lb_ip": &out.IP, "lb_hostname": &out.Hostname, "pools": &out.Pools} {
		output, found := state.Outputs[name]
		if !found {
			continue
		}
		if err := json.Unmarshal(output.Value, into); err != nil {
			return Outputs{}, fmt.Errorf("the output %s has the wrong type; "+
				"lb_ip and lb_hostname are strings, and pools is a map of strings", name)
		}
	}
	address, err := netip.ParseAddr(out.IP)
	switch {
	case out.Address() == "":
		return Outputs{}, errors.New("the outputs lb_ip and lb_hostname are both empty")
	case out.IP != "" && (err != nil || address.Zone() != ""):
		return Outputs{}, errors.New("the output lb_ip is not an IP address")
	case out.Hostname != "" && len(validation.IsDNS1123Subdomain(strings.ToLower(out.Hostname))) > 0:
		return Outputs{}, errors.New("the output lb_hostname is not a host name")
	case out.IP != "":
		out.IP = address.String()
	}
	out.Hostname = strings.ToLower(out.Hostname)
	return out, nil
}

// State parses OpenTofu's state.
func (r *Record) State() (*tofu.State, error) { return tofu.ParseState(r.Tofu) }

// SetState replaces OpenTofu's state with an edited one.
func (r *Record) SetState(state *tofu.State) (err error) {
	r.Tofu, err = state.Encode()
	return err
}

// Hash changes whenever the stored form does.
func (r *Record) Hash() string {
	data, _ := json.Marshal(r) // Save reports a record that cannot be encoded.
	return model.Hash(string(data))
}

func (r *Record) encode() ([]byte, error) {
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	err := errors.Join(json.NewEncoder(zipped).Encode(r), zipped.Close())
	return out.Bytes(), err
}

// CheckSize refuses a record that an apply could push past what a Secret holds.
func (r *Record) CheckSize() error {
	data, err := r.encode()
	if err == nil && len(data) > MaxSize {
		return fmt.Errorf("the state takes %d KiB compressed, and no apply starts past %d KiB; "+
			"split the load balancer, or give the template a pools output in place of members",
			len(data)>>10, MaxSize>>10)
	}
	return err
}

func decode(data []byte) (*Record, error) {
	zipped, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	// Reading to the end is what checks gzip's sum.
	text, err := io.ReadAll(io.LimitReader(zipped, maxExpandedSize))
	if err != nil {
		return nil, err
	}
	r := &Record{}
	err = json.Unmarshal(text, r)
	if err != nil || r.ID == "" || r.Namespace == "" || r.Blueprint != nil && r.Blueprint.LoadBalancer == nil {
		return nil, errors.New("it is not the record of a load balancer")
	}
	if len(r.Tofu) == 0 && r.Outputs.Address() != "" {
		return nil, errors.New("it has an address but no OpenTofu state")
	}
	_, err = r.State()
	return r, err
}
