package provision

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/model"
)

// This file tells a user's deletion of an object from that of its CRD, which takes every object along.

// Definitions are the CRDs of a front end's objects.
type Definitions struct {
	// Owners names that of the owners. It is empty for a kind that is built in.
	Owners string
	// Present has the UIDs of those that exist and are not being deleted, by name.
	Present map[string]types.UID
}

// lostSince lists the CRDs that have been deleted, whether or not they are back.
func (d Definitions) lostSince(recorded map[string]types.UID) (lost []string) {
	for _, name := range slices.Sorted(maps.Keys(recorded)) {
		if d.Present[name] != recorded[name] {
			lost = append(lost, name)
		}
	}
	return lost
}

// lostOwners reports whether the owners went with their CRD.
func (d Definitions) lostOwners(recorded map[string]types.UID) bool {
	return d.Owners != "" && (d.Present[d.Owners] == "" || slices.Contains(d.lostSince(recorded), d.Owners))
}

// checkDefinitions holds a change that takes routes away, if a CRD has been deleted since they were last seen.
func (c *converger) checkDefinitions(ctx context.Context, wanted *model.LoadBalancer) error {
	losses := model.Losses(c.serving(), wanted)
	// A CRD is large, so each state of things is asked about once.
	question := model.Hash(fmt.Sprint(losses, c.record.Owners, len(wanted.Routes), len(wanted.Ports)))
	if c.history.definitionsChecked == question {
		return nil
	}
	definitions, err := c.frontEnd.Definitions(ctx, c.reader)
	if err != nil {
		return err
	}
	if lost := definitions.lostSince(c.record.Definitions); len(lost) > 0 && len(losses) > 0 {
		why := fmt.Sprintf(
			"the CRD %s has been deleted, and its objects with it. The load balancer keeps serving as it is "+
				"until they are applied again, since it would lose %s",
			strings.Join(lost, " and "),
			strings.Join(losses[:min(len(losses), 5)], ", "),
		)
		if err := driver.Hold(c.retries.approvals, model.Hash(append(lost, losses...)...), why); err != nil {
			return err
		}
	} else if len(definitions.Present) < len(c.record.Definitions) && len(lost) > 0 && c.record.Serving != nil {
		return nil // The objects of a CRD that is being deleted may not have gone yet.
	}
	c.record.Definitions, c.history.definitionsChecked = definitions.Present, question
	return nil
}
