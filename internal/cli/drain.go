package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1/drain"
	"hawser.dev/hawser/internal/binding/status"
	"hawser.dev/hawser/internal/inspect"
	"hawser.dev/hawser/internal/lenient"
	"hawser.dev/hawser/internal/plural"
)

type drainOptions struct {
	*session
	waiter
	zones, namespaces []string
	keep              string
	yes, dryRun       bool
}

// drained is the JSON output of drain and undrain.
type drained struct {
	Drain   string                `json:"drain"`
	Preview *inspect.DrainPreview `json:"preview,omitempty"`
	Result  *inspect.Progress     `json:"result,omitempty"`
}

func newDrain() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drain [NAME]",
		Short: "Take this cluster's targets out of their pools, while the pods keep running",
		Long: "Show what would leave each pool, ask, write a Drain, and wait until the load balancers have finished\n" +
			"draining. It fails unless all of it left. NAME defaults to the zones and namespaces, or to \"all\".\n" +
			"An existing Drain keeps its zones and namespaces unless you give others.",
		Args: cobra.MaximumNArgs(1),
	}
	o := &drainOptions{session: newSession(cmd)}
	cmd.ValidArgsFunction = o.completeDrain
	o.addRunFlags(cmd, "config", "target-group-bindings")
	o.addTimeoutFlag(cmd)
	o.addScopeFlags(cmd.Flags())
	cmd.Flags().StringVar(&o.keep, "keep", "0", "Leave this many matching targets in each pool, or a percentage")
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "Do not ask")
	cmd.Flags().BoolVar(&o.dryRun, "dry-run", false, "Only show what would leave")
	cmd.RunE = o.run
	return cmd
}

// addScopeFlags makes every spelling narrow the Drain. Elsewhere --namespaces narrows only what is
// shown, and here that would have a user agree to one namespace and drain them all.
func (o *drainOptions) addScopeFlags(f *pflag.FlagSet) {
	f.StringSliceVar(&o.zones, "zone", nil, "Drain only these zones, by name or ID")
	f.StringSliceVar(&o.namespaces, "namespaces", nil, "Drain only the bindings of these namespaces. -n does the same")
	f.Lookup("namespace").Value = f.Lookup("namespaces").Value
	f.Var(f.Lookup("zone").Value, "zones", "")
	f.Lookup("zones").Hidden = true
}

var (
	keepPattern = regexp.MustCompile(`^([0-9]{1,9}|(100|[1-9]?[0-9])%)$`)
	notInName   = regexp.MustCompile(`[^a-z0-9]+`)
)

func (o *drainOptions) validate(cmd *cobra.Command) error {
	o.zones, o.namespaces, o.keep = cleanList(o.zones), cleanList(o.namespaces), lenient.Trim(o.keep)
	given := cmd.Flags().Changed
	// An empty value, as from an unset shell variable, would drain the whole cluster.
	switch {
	case len(o.zones) == 0 && (given("zone") || given("zones")):
		return errors.New("--zone is empty")
	case len(o.namespaces) == 0 && (given("namespace") || given("namespaces")):
		return errors.New("--namespace is empty")
	case !keepPattern.MatchString(o.keep):
		return fmt.Errorf("--keep: %q is neither a count such as 2, nor a percentage from 0%% to 100%%", o.keep)
	case o.format == formatJSON && !o.yes && !o.dryRun:
		return errors.New("-o json cannot ask; add --dry-run or --yes")
	}
	return o.validateTimeout()
}

// name differs by scope, so that draining a second zone does not bring the first one back.
func (o *drainOptions) name(args []string) (string, error) {
	scope := slices.Concat(o.zones, o.namespaces)
	name := notInName.ReplaceAllString(strings.ToLower(strings.Join(scope, "-")), "-")
	name = cmp.Or(strings.Trim(name, "-"), "all")
	if len(args) == 1 {
		name = strings.TrimPrefix(args[0], "drain/")
	}
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return "", fmt.Errorf("%q cannot be a Drain's name; give one of lower-case letters, digits and hyphens", name)
	}
	return name, nil
}

// wanted returns the Drain to write, and the stored one of that name if there is one.
func (o *drainOptions) wanted(name string, all []*drain.Drain) (wanted, stored *drain.Drain) {
	wanted = &drain.Drain{}
	wanted.Name = name
	at := slices.IndexFunc(all, func(d *drain.Drain) bool { return d.Name == name })
	if at >= 0 {
		stored, wanted = all[at], all[at].DeepCopy()
	}
	if len(o.zones) > 0 {
		wanted.Spec.Zones = o.zones
	}
	if len(o.namespaces) > 0 {
		wanted.Spec.Namespaces = o.namespaces
	}
	wanted.Spec.Keep = new(intstr.Parse(o.keep))
	return wanted, stored
}

func (o *drainOptions) run(cmd *cobra.Command, args []string) error {
	ctx := cmd.Context()
	if err := o.validate(cmd); err != nil {
		return err
	}
	name, err := o.name(args)
	if err != nil {
		return err
	}
	installation, err := o.open(cmd)
	if err != nil {
		return err
	}
	all, err := installation.Drains(ctx)
	if err != nil {
		return err
	}
	if err := installation.CheckDrainScope(ctx, o.zones, o.namespaces); err != nil {
		return err
	}
	wanted, stored := o.wanted(name, all)
	preview, err := installation.PreviewDrain(ctx, wanted)
	if err != nil {
		return err
	}

	out, result := o.format.running(cmd), drained{Drain: name, Preview: &preview}
	out.paragraph("", fmt.Sprintf("Drain %s in %s: %s", name, o.clusterName(), describeScope(wanted.Spec)))
	if stored != nil && !equality.Semantic.DeepEqual(stored.Spec, wanted.Spec) {
		out.paragraph("", "Until now: "+describeScope(stored.Spec))
	}
	printDrainPreview(out, preview)
	if o.dryRun {
		out.line("Nothing was changed.")
	} else {
		result.Result, err = o.apply(cmd, installation, out, wanted, stored)
	}
	return errors.Join(err, out.err, o.format.print(cmd, result, func(*screen) {}))
}

func (o *drainOptions) apply(
	cmd *cobra.Command, installation *inspect.Installation, out *screen, wanted, stored *drain.Drain,
) (*inspect.Progress, error) {
	ctx := cmd.Context()
	err := confirm(cmd, o.yes, "Go ahead?")
	if err != nil {
		return nil, err
	}
	if stored == nil {
		err = installation.Client.Create(ctx, wanted)
	} else {
		// A patch, since the controller goes on writing the status while the user reads the preview.
		err = installation.Client.Patch(ctx, wanted, client.MergeFrom(stored))
	}
	if err != nil {
		return nil, fmt.Errorf("writing Drain %s: %w", wanted.Name, err)
	}
	out.line("Wrote Drain %s.", wanted.Name)
	progress, err := o.wait(cmd, out, func(ctx context.Context) (inspect.Progress, error) {
		return installation.DrainProgress(ctx, wanted)
	})
	if err != nil && !errors.Is(err, inspect.ErrDrainChanged) {
		what := "not all of it has left"
		if progress.Reason == status.ReasonJoining {
			what = "not all of the kept targets are healthy"
		}
		err = fmt.Errorf("%s: %w. The Drain stays in force until you run hawser undrain %s", what, err, wanted.Name)
	}
	return &progress, err
}

func describeScope(spec drain.Spec) string {
	zones, namespaces := "all zones", "all namespaces"
	if n := len(spec.Zones); n > 0 {
		zones = plural.Pick(n, "zone ", "zones ") + strings.Join(spec.Zones, ", ")
	}
	if n := len(spec.Namespaces); n > 0 {
		namespaces = plural.Pick(n, "namespace ", "namespaces ") + strings.Join(spec.Namespaces, ", ")
	}
	return fmt.Sprintf("%s; %s; keep %s", zones, namespaces, cmp.Or(spec.Keep, &intstr.IntOrString{}))
}

func printDrainPreview(out *screen, preview inspect.DrainPreview) {
	rows := [][]tinted{cells("POOL", "LEAVE", "JOIN", "LEFT SERVING")}
	var problems []inspect.Finding
	for _, p := range preview.Pools {
		left := fmt.Sprintf("%d of this cluster, %d foreign", p.LeftOurs, p.LeftForeign)
		if p.Retiring > 0 {
			left += fmt.Sprintf(" (and %d that Exclusive is about to remove)", p.Retiring)
		}
		rows = append(rows, cells(out.pool(p.Pool), fmt.Sprint(len(p.Leaving)), fmt.Sprint(len(p.Joining)), left))
		if p.Problem != "" {
			problem := inspect.Finding{Level: inspect.Warning, Subject: out.pool(p.Pool), Message: p.Problem}
			problems = append(problems, problem)
		}
	}
	if len(preview.Pools) > 0 {
		new(table).print(out, "  ", rows)
	} else {
		out.line("  No target would leave or join a pool that was read.")
	}
	out.findings(slices.Concat(problems, preview.Findings))
}

func (s *session) completeDrain(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return s.names(cmd.Context(), "drains.hawser.dev", ""), cobra.ShellCompDirectiveNoFileComp
}
