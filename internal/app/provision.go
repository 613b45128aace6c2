package app

import (
	"context"
	"errors"

	"hawser.dev/hawser/internal/access"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/cloud/octavia"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/provision"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/driver/alb"
	"hawser.dev/hawser/internal/provision/driver/openstack"
	"hawser.dev/hawser/internal/provision/gateway"
	"hawser.dev/hawser/internal/provision/ingress"
	"hawser.dev/hawser/internal/provision/lbservice"
	"hawser.dev/hawser/internal/provision/render"
	"hawser.dev/hawser/internal/provision/state"
	"hawser.dev/hawser/internal/provision/tofu"
)

// NewRenderer returns a Renderer that knows every driver, and reaches no cloud.
func NewRenderer(cfg *config.Config, namespace string, templateNamespaces []string) *render.Renderer {
	return &render.Renderer{Config: cfg, Namespace: namespace, TemplateNamespaces: templateNamespaces,
		Drivers: []driver.Describer{&openstack.Driver{}, &alb.Driver{}, &alb.Driver{Network: true}}}
}

func (w *wiring) setupProvisioning(ctx context.Context) error {
	if !w.Config.ServesIngresses() {
		if w.LoadBalancerServices {
			return errors.New(
				"--load-balancer-services needs a --config with a cluster-name, which turns provisioning on",
			)
		}
		if w.ConfigFile != "" {
			w.log.Info("Ingresses are not served, since the configuration has no cluster-name")
		}
		return nil
	}
	if err := w.Config.CheckFallbacks(w.Namespaces); err != nil {
		return err
	}
	runner, err := tofu.New(ctx, w.TerraformBinary, w.PluginDir)
	if err != nil {
		return err
	}
	// The driver shares the engine's connector, so that their writes to one load balancer wait in one queue.
	connector := w.clouds[cloud.Octavia].(*octavia.Connector)
	w.sources[source.Ingress] = source.WhileItExists{Reader: w.uncached}
	connector.BeforeAdding = openstack.AdmitMembers
	options := provision.Options{
		Renderer: NewRenderer(w.Config, w.Namespace, w.TemplateNamespaces),
		Drivers: []driver.Driver{
			&openstack.Driver{Connector: connector},
			&alb.Driver{Config: w.Config, SecurityGroups: w.SecurityGroups},
			&alb.Driver{Config: w.Config, SecurityGroups: w.SecurityGroups, Network: true},
		},
		Store: state.Store{
			Reader:    w.uncached,
			Writer:    w.uncached,
			Namespace: w.Namespace,
			Cluster:   string(w.clusterID),
		},
		Runner:     runner,
		Kube:       w.kube,
		Namespaces: w.Namespaces,
		DryRun:     w.DryRun,
		Fence:      w.fence,
		Vouchers:   &w.vouchers,
		Log:        w.log,
	}
	runs := provision.New(options)
	if err := w.addFrontEnds(ctx, runs); err != nil {
		runner.Close()
		return err
	}
	w.beforeStop = append(w.beforeStop, func() {
		runs.Drain()
		runner.Close()
	})
	w.beforeExit = append(w.beforeExit, runs.Interrupt)
	return nil
}

func (w *wiring) addFrontEnds(ctx context.Context, p *provision.Provisioner) error {
	if w.LoadBalancerServices {
		w.sources[source.LoadBalancerService] = source.WhileItExists{Reader: w.uncached}
		if err := p.Add(w.mgr, lbservice.New(p.Options)); err != nil {
			return err
		}
	}
	if err := p.Add(w.mgr, ingress.New(w.mgr.GetClient(), p.Options)); err != nil || !w.GatewayAPI {
		return err
	}
	w.sources[source.Gateway] = source.WhileItExists{Reader: w.uncached}
	installed, serving := &gateway.Installed{}, false
	return w.onceInstalled(ctx, func(ctx context.Context) (complete bool, err error) {
		kinds, lacking, err := access.GatewayCRDs(ctx, w.kube)
		if err != nil || len(lacking) > 0 {
			return false, err
		}
		for _, kind := range kinds {
			installed.Add(kind)
		}
		if !serving {
			if err := w.serveGateways(ctx, p, installed); err != nil {
				return false, err
			}
			serving = true
		}
		return installed.Complete(), nil
	})
}

func (w *wiring) serveGateways(ctx context.Context, p *provision.Provisioner, installed *gateway.Installed) error {
	if err := w.checkFeature(ctx, access.Gateways); err != nil {
		return err
	}
	if !w.DryRun {
		classes := &gateway.Classes{Renderer: p.Renderer, Installed: installed}
		if err := classes.Setup(w.mgr); err != nil {
			return err
		}
	}
	return p.Add(w.mgr, gateway.New(w.mgr, p.Options, installed))
}
