package resolve

import (
	"iter"

	"hawser.dev/hawser/internal/cloud"
)

// listed finds endpoints by their address or node. Without it, explaining each target of a large
// hand-written Service would go through all of its endpoints.
type listed struct {
	byAddress, byNode map[string][]position
}

// position is where an endpoint is in a Service's slices.
type position struct{ slice, endpoint int32 }

func newListed(slices []Slice) *listed {
	l := &listed{byAddress: map[string][]position{}, byNode: map[string][]position{}}
	for i, s := range slices {
		for j, e := range s.Endpoints {
			at := position{int32(i), int32(j)}
			l.byAddress[e.Address] = append(l.byAddress[e.Address], at)
			if e.Node != "" {
				l.byNode[e.Node] = append(l.byNode[e.Node], at)
			}
		}
	}
	return l
}

// behind yields the endpoints that a target leads to. One may come twice.
func (in *Input) behind(t cloud.Target, origin Origin) iter.Seq2[Slice, Endpoint] {
	if in.listed == nil {
		in.listed = newListed(in.Slices)
	}
	return func(yield func(Slice, Endpoint) bool) {
		for _, positions := range [][]position{in.listed.byAddress[t.ID], in.listed.byNode[origin.Node]} {
			for _, at := range positions {
				if s := in.Slices[at.slice]; !yield(s, s.Endpoints[at.endpoint]) {
					return
				}
			}
		}
	}
}

// lists reports whether a target leads to any endpoint.
func (in *Input) lists(t cloud.Target, origin Origin) bool {
	for range in.behind(t, origin) {
		return true
	}
	return false
}
