package octavia

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"hawser.dev/hawser/internal/problem"
)

// partKind is a kind of part of a load balancer. A part that is not ACTIVE refuses writes to what it holds, in the
// words that Octavia also uses for the load balancer's lock.
type partKind struct {
	// name is its key in the API's replies, and its word in the openstack command.
	name, collection string
}

var partKinds = map[string]partKind{
	"listener": {"listener", "listeners"},
	"pool":     {"pool", "pools"},
	"l7policy": {"l7policy", "l7policies"},
}

var immutablePart = regexp.MustCompile(`(\w+) ([\w-]+) is immutable`)

// inError suggests an update that changes nothing, since any that succeeds makes the part ACTIVE again.
func (k partKind) inError(id, name string) string {
	return fmt.Sprintf("%s %s is in ERROR and takes no changes; any update of it clears that, such as "+
		"`openstack loadbalancer %[1]s set --name '%[3]s' %[2]s`. If that fails, ask the cloud's operator",
		k.name, id, strings.ReplaceAll(name, "'", `'\''`))
}

// awaitPart waits until the part that a refusal names takes writes again. It fails at once for one in ERROR, which
// no wait mends. A refusal that names the load balancer is left to Settle.
func (s *Session) awaitPart(ctx context.Context, doing, refusal string) error {
	named := immutablePart.FindStringSubmatch(refusal)
	if named == nil {
		return nil
	}
	kind, isPart := partKinds[strings.ToLower(named[1])]
	if !isPart {
		return nil
	}
	id := named[2]
	return whilePending(ctx, kind.name+" "+id, func() (string, error) {
		var reply map[string]struct {
			Name   string
			Status string `json:"provisioning_status"`
		}
		address := s.Octavia.ServiceURL("lbaas", kind.collection, id)
		if err := discard(s.Octavia.Get(ctx, address, &reply, nil)); err != nil {
			return "", Explain(err, "read "+kind.name+" "+id)
		}
		part := reply[kind.name]
		if part.Status == Failed {
			return "", problem.Errorf(problem.Wait, problem.ReasonBalancerFailed,
				"%s: %s", doing, kind.inError(id, part.Name))
		}
		return part.Status, nil
	})
}
