package ingress

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"hawser.dev/hawser/internal/ingress/design"
	"hawser.dev/hawser/internal/ingress/driver"
	"hawser.dev/hawser/internal/ingress/model"
	"hawser.dev/hawser/internal/ingress/state"
	"hawser.dev/hawser/internal/tofu"
)

// converge leads from what is serving to a blueprint. A change of routes takes two
// applies, with the switch between them, so that no request meets an empty pool.
func (p *pass) converge(ctx context.Context, wanted *state.Blueprint) error {
	serving := p.record.Serving
	if serving == nil || !model.Reroutes(serving, wanted.LoadBalancer) {
		return p.run(ctx, wanted)
	}
	rendering, err := p.Designer.Render(p.record.Identity, wanted, p.cluster.Nodes)
	if err != nil {
		return err
	}
	if !rendering.Outputs["pools"] || p.DryRun || p.switching(wanted.LoadBalancer) {
		return p.run(ctx, wanted)
	}

	staged := *wanted
	staged.LoadBalancer = model.Stage(serving, wanted.LoadBalancer)
	if err := p.run(ctx, &staged); err != nil {
		return err
	}
	empty, err := p.emptyPools(ctx, serving, wanted.LoadBalancer)
	if err != nil {
		return err
	}
	if len(empty) > 0 {
		p.tellAll(ctx, corev1.EventTypeNormal, "WaitingForMembers", fmt.Sprintf(
			"the routes change once the load balancer has members for %s; `kubectl get targetbindings` shows why it has none", strings.Join(empty, ", ")))
		return nil
	}

	// Without such a driver the second apply is the switch, and the old pools stay bound until it has succeeded.
	if slices.ContainsFunc(p.Drivers, func(d driver.Driver) bool { return d.Name() == rendering.Driver && d.Switches() }) {
		if err := p.attempt("switch "+rendering.Fingerprint, func() error { return p.switchRoutes(ctx, wanted, rendering) }); err != nil {
			return err
		}
	}
	return p.run(ctx, wanted)
}

// switching reports whether the second apply for these routes has begun. Staging them again would undo half of it.
func (p *pass) switching(wanted *model.LoadBalancer) bool {
	return p.record.Blueprint != nil && !model.Reroutes(model.Active(p.record.Blueprint.LoadBalancer), wanted)
}

func (p *pass) switchRoutes(ctx context.Context, wanted *state.Blueprint, rendering *design.Rendering) error {
	ctx, cancel := p.limit(ctx)
	defer cancel()
	p.record.Fingerprint = ""
	if err := p.save(ctx); err != nil {
		return err
	}
	job := p.job(wanted, rendering.Driver, rendering.Providers)
	job.LoadBalancer = model.Switch(p.record.Serving, wanted.LoadBalancer)
	if err := p.each(func(d driver.Driver) error { return d.Route(ctx, job) }); err != nil {
		return err
	}
	p.record.Blueprint, p.record.Serving = wanted, wanted.LoadBalancer
	return p.save(ctx)
}

// precious are the resource types that are a load balancer or its address.
var precious = []string{
	"openstack_lb_loadbalancer_v2", "openstack_networking_floatingip_v2", "aws_lb", "aws_alb", "aws_elb", "aws_eip",
	"azurerm_lb", "azurerm_public_ip", "azurerm_application_gateway", "google_compute_address", "google_compute_global_address",
}

// guard holds a plan that would give up a published address. On other clouds it goes by the resource that holds the address.
func (p *pass) guard(plan *tofu.Plan) error {
	if p.record.Serving == nil {
		return nil
	}
	outputs := p.record.Outputs
	loses := func(c tofu.Change) bool {
		for _, value := range c.Before {
			if text, _ := value.(string); c.Deletes && text != "" && (text == outputs.IP || strings.EqualFold(text, outputs.Hostname)) {
				return true
			}
		}
		return c.Deletes && slices.Contains(precious, c.Type)
	}
	// The hash covers just these changes, so that a renewal meanwhile does not void the approval.
	var losses []any
	for _, c := range plan.Changes {
		if loses(c) {
			losses = append(losses, c.Address, c.ID(), c.After)
		}
	}
	if len(losses) == 0 {
		return nil
	}
	text, err := json.Marshal(losses)
	if err != nil {
		return err
	}
	return driver.Hold(approvals(p.members), model.Hash(string(text)), fmt.Sprintf(
		"the plan (%s) would replace or delete %s, so the address %s could be lost", plan.Summary(), plan.Addresses(loses), outputs.Address()))
}
