package app

import (
	"context"

	"hawser.dev/hawser/internal/binding/firewall"
	"hawser.dev/hawser/internal/binding/source/tgb"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/cloud/dryrun"
	"hawser.dev/hawser/internal/cloud/measured"
)

// firewall returns what the engine needs to keep security group rules, or nothing without --security-groups.
func (w *wiring) firewall(ctx context.Context) firewall.Config {
	if !w.SecurityGroups {
		return firewall.Config{}
	}
	firewalls := measured.WrapFirewalls(cloud.AWS, Firewalls(w.clouds)(string(w.clusterID), w.Namespace))
	if w.DryRun {
		firewalls = dryrun.WrapFirewalls(firewalls)
	}
	// The first check ends long before any rule has waited out its release.
	rival := &tgb.Rival{Reader: w.uncached, Log: w.log}
	go func() { _ = rival.Start(ctx) }()
	running := func() bool { return rival.Active() != nil }
	sparing := tgb.Sparing{
		Firewalls: firewalls, Reader: w.uncached, Log: w.log,
		Served: func() bool { return w.TargetGroupBindings && !running() },
	}
	return firewall.Config{Cloud: sparing, OtherControllerRuns: running}
}
