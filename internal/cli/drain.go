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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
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
	// scope has the lists that were given.
	scope                   drain.Spec
	keep                    string
	all, force, yes, dryRun bool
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
			"draining. It fails unless all of it left. NAME defaults to what you narrow it to, or to \"all\".\n" +
			"NAME only names the Drain: the flags say what it takes.\n" +
			"An existing Drain keeps each of its lists unless you give another. --keep holds only if given.\n" +
			"A forced Drain stays so until you change it, or give --force=false.",
		Args: cobra.MaximumNArgs(1),
	}
	o := &drainOptions{session: newSession(cmd)}
	cmd.ValidArgsFunction = o.completeDrain
	o.addRunFlags(cmd, "config", "target-group-bindings")
	o.addTimeoutFlag(cmd)
	o.addScopeFlags(cmd.Flags())
	cmd.Flags().BoolVar(&o.all, "all", false, "Let a Drain with a new NAME take every target of the cluster, or of -n")
	cmd.Flags().StringVar(&o.keep, "keep", "0", "Leave this many matching targets in each pool, or a percentage")
	cmd.Flags().BoolVar(&o.force, "force", false,
		"Take the targets at once, whatever the floor says, and also where nothing else serves")
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "Do not ask")
	cmd.Flags().BoolVar(&o.dryRun, "dry-run", false, "Only show what would leave")
	cmd.RunE = o.run
	return cmd
}

// addScopeFlags makes every spelling narrow the Drain. Elsewhere --namespaces narrows only what is
// shown, and here that would have a user agree to one namespace and drain them all.
func (o *drainOptions) addScopeFlags(f *pflag.FlagSet) {
	f.StringSliceVar(&o.scope.Zones, "zone", nil, "Drain only these zones, by name or ID")
	f.StringSliceVar(
		&o.scope.Namespaces,
		"namespaces",
		nil,
		"Drain only the bindings of these namespaces. -n does the same",
	)
	f.StringSliceVar(&o.scope.Services, "service", nil, "Drain only these Services, each as NAME or NAMESPACE/NAME")
	f.StringSliceVar(&o.scope.Nodes, "node", nil, "Drain only these nodes, and the pods on them")
	f.StringSliceVar(&o.scope.Pods, "pod", nil, "Drain only these pods, each as NAME or NAMESPACE/NAME")
	f.Lookup("namespace").Value = f.Lookup("namespaces").Value
	f.Var(f.Lookup("zone").Value, "zones", "")
	f.Lookup("zones").Hidden = true
}

var keepPattern = regexp.MustCompile(`^([0-9]{1,9}|(100|[1-9]?[0-9])%)$`)

func (o *drainOptions) validate(cmd *cobra.Command) error {
	for _, l := range listsOf(&o.scope) {
		*l.names = cleanList(*l.names)
		// An empty value, as from an unset shell variable, would drain the whole cluster.
		if len(*l.names) == 0 && (cmd.Flags().Changed(l.kind) || cmd.Flags().Changed(l.kind+"s")) {
			return fmt.Errorf("--%s is empty", l.kind)
		}
	}
	for i, name := range o.scope.Nodes {
		o.scope.Nodes[i] = strings.TrimPrefix(name, "node/") // As kubectl get nodes -o name prints it.
	}
	o.keep = lenient.Trim(o.keep)
	switch {
	case o.all && o.narrows():
		return errors.New("--all does not go with --zone, --node, --service or --pod")
	case !keepPattern.MatchString(o.keep):
		return fmt.Errorf("--keep: %q is neither a count such as 2, nor a percentage from 0%% to 100%%", o.keep)
	case o.format == formatJSON && !o.yes && !o.dryRun:
		return errors.New("-o json cannot ask; add --dry-run or --yes")
	}
	return cmp.Or(o.qualify("service", o.scope.Services), o.qualify("pod", o.scope.Pods), o.validateTimeout())
}

// scopeList is one of the lists that narrow a Drain.
type scopeList struct {
	kind  string
	names *[]string
}

func listsOf(spec *drain.Spec) []scopeList {
	return []scopeList{
		{"zone", &spec.Zones}, {"namespace", &spec.Namespaces},
		{"service", &spec.Services}, {"node", &spec.Nodes}, {"pod", &spec.Pods},
	}
}

// qualify gives a bare name the namespace that kubectl would look for it in.
func (o *drainOptions) qualify(kind string, names []string) error {
	for i, name := range names {
		if strings.Contains(name, "/") {
			continue
		}
		namespace, err := o.namespace()
		if len(o.scope.Namespaces) > 1 {
			return fmt.Errorf("with several namespaces, write --%s as NAMESPACE/%s", kind, name)
		} else if len(o.scope.Namespaces) == 1 {
			namespace = o.scope.Namespaces[0]
		} else if err != nil {
			return err
		}
		names[i] = namespace + "/" + name
	}
	return nil
}

// wanted returns the Drain to write. stored is the one of that name, or nil.
func (o *drainOptions) wanted(cmd *cobra.Command, name string, stored *drain.Drain) *drain.Drain {
	wanted := &drain.Drain{}
	if stored != nil {
		wanted = stored.DeepCopy()
	}
	wanted.Name = name
	for i, given := range listsOf(&o.scope) {
		if len(*given.names) > 0 {
			*listsOf(&wanted.Spec)[i].names = *given.names
		}
	}
	wanted.Spec.Keep, wanted.Spec.Force = new(intstr.Parse(o.keep)), o.force
	// Running the command again must not bring back what was forced out, nor force out anything more.
	if stored != nil && !cmd.Flags().Changed("force") && sameScope(stored.Spec, wanted.Spec) &&
		keepOf(stored.Spec) == keepOf(wanted.Spec) {
		wanted.Spec.Force = stored.Spec.Force
	}
	return wanted
}

func keepOf(spec drain.Spec) string { return cmp.Or(spec.Keep, &intstr.IntOrString{}).String() }

func (o *drainOptions) run(cmd *cobra.Command, args []string) error {
	ctx := cmd.Context()
	if err := o.validate(cmd); err != nil {
		return err
	}
	installation, err := o.open(cmd)
	if err != nil {
		return err
	}
	existing, err := installation.Drains(ctx)
	if err != nil {
		return err
	}
	if err := installation.CheckDrainScope(ctx, o.scope); err != nil {
		return err
	}
	name, err := o.name(args, existing)
	if err != nil {
		return err
	}
	stored := drainNamed(name, existing)
	wanted := o.wanted(cmd, name, stored)
	preview, err := installation.PreviewDrain(ctx, wanted)
	if err != nil {
		return err
	}

	out, result := o.format.running(cmd), drained{Drain: name, Preview: &preview}
	out.paragraph("", fmt.Sprintf("Drain %s in %s: %s", name, o.clusterName(), describeScope(wanted.Spec)))
	if stored != nil && describeScope(stored.Spec) != describeScope(wanted.Spec) {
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
	// An earlier CRD would drop the lists that it does not know, and leave a Drain of everything.
	strict := client.FieldValidation(metav1.FieldValidationStrict)
	if stored == nil {
		err = installation.Client.Create(ctx, wanted, strict)
	} else {
		// A patch, since the controller goes on writing the status while the user reads the preview.
		err = installation.Client.Patch(ctx, wanted, client.MergeFrom(stored), strict)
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
	var parts []string
	for _, l := range listsOf(&spec) {
		if n := len(*l.names); n > 0 {
			parts = append(parts, plural.Pick(n, l.kind, l.kind+"s")+" "+strings.Join(*l.names, ", "))
		} else if l.kind == "zone" || l.kind == "namespace" && len(spec.Services)+len(spec.Pods) == 0 {
			parts = append(parts, "all "+l.kind+"s")
		}
	}
	parts = append(parts, "keep "+keepOf(spec))
	if spec.Force {
		parts = append(parts, "forced")
	}
	return strings.Join(parts, "; ")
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
		if len(p.Leaving) > 0 && p.LeftOurs+p.LeftForeign+p.Retiring == 0 {
			problems = append(problems, inspect.Finding{
				Level:   inspect.Failure,
				Subject: out.pool(p.Pool),
				Message: "nothing would be left, so all its requests would fail",
			})
		}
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
