package cli

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/internal/binding/ledger"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/binding/source/tgb"
	"hawser.dev/hawser/internal/kube"
	"hawser.dev/hawser/internal/plural"
)

type handBackOptions struct {
	*session
	yes, dryRun bool
	timeout     time.Duration
}

func newHandBack() *cobra.Command {
	o := handBackOptions{session: &session{kubectl: genericclioptions.NewConfigFlags(true)}}
	cmd := &cobra.Command{
		Use:   "hand-back",
		Short: "Give TargetGroupBindings and imported bindings back to the AWS Load Balancer Controller",
		Long: "Complete each TargetGroupBinding, wait for the other controller to run, give it the security group rules,\n" +
			"and delete Hawser's bindings. No target or rule is removed. Run it before you start that controller.\n" +
			"--namespace limits the imported bindings; every TargetGroupBinding is covered, since it serves them all.",
		Args: cobra.NoArgs,
		RunE: o.run,
	}
	f := cmd.Flags()
	o.kubectl.AddFlags(f)
	o.addInstallFlags(cmd)
	f.BoolVarP(&o.yes, "yes", "y", false, "Do not ask")
	f.BoolVar(&o.dryRun, "dry-run", false, "Only show the plan")
	f.DurationVar(&o.timeout, "timeout", 10*time.Minute, "How long to wait for either controller, each time")
	return cmd
}

func (o *handBackOptions) run(cmd *cobra.Command, _ []string) error {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	installation, err := o.open(cmd)
	if err != nil {
		return err
	}
	clusterID, err := kube.ClusterID(ctx, installation.Kube)
	if err != nil {
		return err
	}
	stopped, err := installation.Stopped(ctx)
	if err != nil {
		return err
	}
	handBack := tgb.HandBack{
		Client: installation.Client, Namespaces: installation.Watched, Clouds: installation.Clouds,
		Firewalls:     installation.Firewalls,
		Ledgers:       ledger.Store{Client: installation.Client, Namespace: installation.Own, Cluster: clusterID},
		HawserStopped: stopped, Timeout: o.timeout, Say: lineWriter(out),
	}
	returns, err := handBack.Plan(ctx, *o.kubectl.Namespace)
	if err != nil {
		return err
	}
	count := printReturns(out, returns)
	// Without their CRD, or the right to list them, there is nothing to say.
	drains, _ := installation.Drains(ctx)
	for _, d := range drains {
		covered := func(r tgb.Return) bool { return r.Skip == "" && plan.DrainOf(d).Covers(r.To.Namespace) }
		if slices.ContainsFunc(returns, covered) {
			fmt.Fprintf(out, "warning   Drain %s is in force. The other controller knows no Drains, "+
				"and registers the drained targets again\n", d.Name)
		}
	}
	if count == 0 || o.dryRun {
		return nil
	}
	if err := confirm(cmd, o.yes, fmt.Sprintf("Hand back %s?", plural.Count(count, "binding"))); err != nil {
		return err
	}
	return handBack.Run(ctx, returns)
}

// printReturns shows the plan, and returns the number of bindings that go back.
func printReturns(out io.Writer, returns []tgb.Return) (count int) {
	for _, r := range returns {
		if r.Skip != "" {
			fmt.Fprintf(out, "skip      %s: %s\n", client.ObjectKeyFromObject(r.From), r.Skip)
			continue
		}
		count++
		verb := "complete"
		if r.To.UID == "" {
			verb = "create"
		}
		fmt.Fprintf(out, "%-8s  TargetGroupBinding %s: %s targets in %s\n",
			verb, client.ObjectKeyFromObject(r.To), r.To.Spec.TargetType, r.To.Spec.TargetGroupARN)
	}
	if count == 0 {
		fmt.Fprintln(out, "There is nothing to hand back.")
	}
	return count
}
