package inspect

import (
	"maps"
	"slices"
	"strings"

	"hawser.dev/hawser/internal/cloud"
)

// checkNodes names the nodes of a load balancer that something is wrong with, each once. It goes by what Hawser
// reports, since those nodes may well be out of reach from here.
func (inv *inventory) checkNodes() (found []Finding) {
	messages := map[string]bool{}
	for _, b := range inv.bindings {
		for _, p := range b.Status.Problems {
			if strings.HasPrefix(p.Target, cloud.NodeSubject) {
				messages[p.Message] = true
			}
		}
	}
	for _, text := range slices.Sorted(maps.Keys(messages)) {
		message, fix, _ := strings.Cut(text, "; ")
		found = append(found, Finding{Level: Warning, Subject: "cloud", Message: message, Fix: fix})
	}
	return found
}
