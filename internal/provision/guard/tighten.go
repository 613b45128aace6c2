package guard

import (
	"maps"
	"slices"
	"strings"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/provision/model"
)

var (
	privateRanges = []string{"10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"}
	// noSource stands for an empty list, which would allow every source. No client has these addresses.
	noSource = []string{"0.0.0.0/32", "::/128"}
)

// Tighten returns the sources that a load balancer keeps while a plan that would lose its address is held: those that
// it allows now and that wanted allows too. If an annotation turns it internal, only private ones remain.
func Tighten(applied, wanted model.Settings) []string {
	ranges := intersect(applied.SourceRanges, wanted.SourceRanges)
	// A default can change with no thought of this load balancer, so it cuts no client off.
	asked, annotated := wanted.Annotations[annotation.IngressInternal]
	if wanted.Internal && !applied.Internal && annotated && !strings.HasSuffix(asked.Foreign, byDefault) {
		return intersect(ranges, privateRanges)
	}
	return ranges
}

// TightenPorts is Tighten for the ports that have sources of their own.
func TightenPorts(applied, wanted model.Settings) map[string][]string {
	tight := maps.Clone(applied.PortSources)
	for key, ranges := range wanted.PortSources {
		if tight == nil {
			tight = map[string][]string{}
		}
		tight[key] = intersect(tight[key], ranges)
	}
	return tight
}

// Narrows reports whether wanted lets fewer clients connect than applied does.
func Narrows(applied, wanted model.Settings) bool {
	for port, ranges := range wanted.PortSources {
		if !within(applied.PortSources[port], ranges) {
			return true
		}
	}
	for listener, asked := range wanted.Handshakes {
		has := applied.Handshakes[listener]
		if asked.MinVersion > has.MinVersion || asked.Clients.Verifies() && asked.Clients != has.Clients {
			return true
		}
	}
	return wanted.Internal && !applied.Internal ||
		len(wanted.SourceRanges) > 0 && !within(applied.SourceRanges, wanted.SourceRanges)
}

// intersect returns the sources that both lists allow. An empty list allows all.
func intersect(a, b []string) []string {
	if len(a) == 0 || len(b) == 0 {
		return slices.Concat(a, b)
	}
	var both []string
	for _, text := range slices.Concat(a, b) {
		if single := []string{text}; within(single, a) && within(single, b) {
			both = append(both, text)
		}
	}
	if len(both) == 0 {
		return noSource
	}
	slices.Sort(both)
	return slices.Compact(both)
}
