package cli

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/app"
	"hawser.dev/hawser/internal/binding/ledger"
	"hawser.dev/hawser/internal/inspect"
	"hawser.dev/hawser/internal/lenient"
	"hawser.dev/hawser/internal/plural"
)

type releaseOptions struct {
	*session
	inspect.Release
	cidrs                  []string
	ledgerName, ledgerFile string
	noCluster, yes, dryRun bool
	// restored is the ledger that --ledger names.
	restored *v1beta1.TargetLedger
}

// released is the JSON output.
type released struct {
	inspect.Selection
	Removed []string `json:"removed"`
}

func newRelease() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "release [POOL]",
		Short: "Remove the targets that a destroyed cluster or a deleted binding left in a pool",
		Long: "Show the targets of a pool that pass every filter given, ask, look again, and deregister them. " +
			"POOL is a target group's ARN,\n" +
			"an Octavia pool's ID or an HAProxy's NAME/BACKEND; a ledger names its own. " +
			"It never removes a target that a binding of the current cluster has or wants.",
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
	}
	o := &releaseOptions{session: newSession(cmd)}
	o.addInstallFlags(cmd)
	f := cmd.Flags()
	f.StringSliceVar(&o.cidrs, "cidr", nil, "Choose the addresses in these ranges")
	f.StringVar(&o.ledgerName, "ledger", "",
		"Choose the targets of this TargetLedger, restored into Hawser's namespace. It is deleted once they are gone")
	f.StringVar(&o.ledgerFile, "ledger-file", "",
		"Choose the targets of the TargetLedger in this YAML or JSON file")
	f.BoolVar(&o.Unhealthy, "unhealthy", false, "Choose the targets that fail their health check")
	f.BoolVar(&o.LeftBehind, "left-behind", false,
		"Choose this cluster's targets that stay although their binding is gone. Removing them takes --include-live")
	f.BoolVar(&o.Live, "include-live", false, "Also remove chosen targets that are healthy, unchecked or new")
	f.BoolVar(&o.noCluster, "no-cluster", false,
		"Ask no cluster, when there is none left. No target is then protected as a cluster's")
	f.StringVar(&o.Ref.RoleARN, "role-arn", "", "Assume this role, for a group in another account")
	f.StringVar(&o.Ref.ExternalID, "external-id", "", "The role's external ID")
	f.StringVar(&o.Ref.Credentials, "credentials", "", "Use these named credentials of the configuration")
	f.BoolVarP(&o.yes, "yes", "y", false, "Do not ask")
	f.BoolVar(&o.dryRun, "dry-run", false, "Only show the targets")
	cmd.MarkFlagsMutuallyExclusive("ledger", "ledger-file")
	cmd.MarkFlagsMutuallyExclusive("ledger", "no-cluster")
	cmd.MarkFlagsMutuallyExclusive("left-behind", "no-cluster")
	cmd.MarkFlagsMutuallyExclusive("left-behind", "ledger")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := o.prepare(cmd, args); err != nil {
			return err
		}
		return o.run(cmd)
	}
	return cmd
}

func (o *releaseOptions) prepare(cmd *cobra.Command, args []string) (err error) {
	// An empty value, as from an unset shell variable, would widen the choice.
	for _, name := range []string{"cidr", "ledger", "ledger-file"} {
		flag := cmd.Flags().Lookup(name)
		if flag.Changed && strings.Trim(flag.Value.String(), "[] ") == "" {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	for _, text := range o.cidrs {
		prefix, err := netip.ParsePrefix(lenient.Trim(text))
		if err != nil {
			return fmt.Errorf("--cidr: %q is not a range such as 10.1.0.0/16", text)
		}
		if prefix != prefix.Masked() {
			return fmt.Errorf("--cidr: %s has bits set past its length; did you mean %s?", prefix, prefix.Masked())
		}
		o.Ranges = append(o.Ranges, prefix)
	}
	byLedger := o.ledgerName != "" || o.ledgerFile != ""
	switch {
	case len(o.Ranges) == 0 && !byLedger && !o.Unhealthy && !o.LeftBehind:
		return errors.New("choose the targets with --cidr, --ledger, --ledger-file, --left-behind or --unhealthy")
	case len(args) == 0 && !byLedger:
		return errors.New("name the pool: a target group's ARN, an Octavia pool's ID, or an HAProxy's NAME/BACKEND")
	case o.format == formatJSON && !o.yes && !o.dryRun:
		return errors.New("-o json cannot ask; add --dry-run or --yes")
	case len(args) == 1:
		o.Ref.PoolID, err = app.ParsePoolID(args[0])
		if err != nil {
			return err
		}
	}
	o.Installation, err = o.findInstallation(cmd)
	if err != nil || !byLedger {
		return err
	}
	return o.loadLedger(cmd)
}

func (o *releaseOptions) findInstallation(cmd *cobra.Command) (*inspect.Installation, error) {
	if !o.noCluster {
		installation, err := o.open(cmd)
		if err != nil {
			return nil, fmt.Errorf("%w; if no cluster uses the pool any more, pass --no-cluster", err)
		}
		return installation, nil
	}
	cfg, warnings, err := loadConfig(cmd.Flags().Lookup("config").Value.String())
	if err != nil {
		return nil, err
	}
	warn(cmd, warnings)
	return &inspect.Installation{Clouds: app.Clouds(cfg, noCluster{}, "", silent)}, nil
}

// noCluster stands in for the cluster that credentials may name a Secret in.
type noCluster struct{ client.Reader }

func (noCluster) Get(context.Context, client.ObjectKey, client.Object, ...client.GetOption) error {
	return app.ErrNoCluster
}

// readLedger reads the ledger that --ledger or --ledger-file names.
func (o *releaseOptions) readLedger(ctx context.Context) (*v1beta1.TargetLedger, error) {
	stored := &v1beta1.TargetLedger{}
	if o.ledgerName != "" {
		key := client.ObjectKey{Namespace: o.Installation.Own, Name: o.ledgerName}
		if err := o.Installation.Client.Get(ctx, key, stored); err != nil {
			return nil, fmt.Errorf("in namespace %s: %w", key.Namespace, err)
		}
		o.restored = stored
		return stored, nil
	}
	data, err := os.ReadFile(o.ledgerFile)
	if err != nil {
		return nil, err
	}
	err = yaml.Unmarshal(data, stored)
	if err != nil || stored.Kind != "TargetLedger" {
		const hint = "does not hold one TargetLedger, as kubectl get targetledger NAME -o yaml prints it"
		return nil, errors.Join(fmt.Errorf("%s %s", o.ledgerFile, hint), err)
	}
	return stored, nil
}

func (o *releaseOptions) loadLedger(cmd *cobra.Command) error {
	stored, err := o.readLedger(cmd.Context())
	if err != nil {
		return err
	}
	contents := ledger.Decode(stored)
	if contents.Err != nil {
		return contents.Err
	}
	id, err := app.ParsePoolID(contents.Pool.ID)
	if err != nil {
		return fmt.Errorf("the ledger's pool: %w", err)
	}
	if o.Ref.ID != "" && o.Ref.PoolID != id {
		return fmt.Errorf("the ledger is of %s, not of %s", id.ID, o.Ref.ID)
	}
	o.Ledger, o.Ref.PoolID = &contents, id
	return nil
}

func (o *releaseOptions) run(cmd *cobra.Command) error {
	shown, err := o.Select(cmd.Context())
	if err != nil {
		return err
	}
	out := o.format.running(cmd)
	printSelection(out, shown)
	result := released{Selection: shown, Removed: []string{}}
	count := len(shown.Removable())
	if o.dryRun || count == 0 && !o.emptiesLedger(shown) {
		out.line("Nothing was changed.")
	} else {
		question := "Deregister " + plural.Count(count, "target")
		if o.emptiesLedger(shown) {
			question += ", and delete TargetLedger " + o.restored.Name
		}
		if err := confirm(cmd, o.yes, question+"?"); err != nil {
			return err
		}
		result, err = o.remove(cmd.Context(), out, shown)
	}
	return errors.Join(err, out.err, o.format.print(cmd, result, func(*screen) {}))
}

// emptiesLedger reports whether the restored ledger has no use left. With a second filter some of its targets may stay.
func (o *releaseOptions) emptiesLedger(s inspect.Selection) bool {
	return o.restored != nil && len(o.Ranges) == 0 && !o.Unhealthy && s.Exhausts()
}

func (o *releaseOptions) remove(ctx context.Context, out *screen, shown inspect.Selection) (released, error) {
	now, removed, err := o.Remove(ctx, shown)
	result := released{Selection: now, Removed: append([]string{}, removed...)}
	out.line("Deregistered %s.", plural.Count(len(removed), "target"))
	if err != nil {
		return result, err
	}
	if left := len(shown.Removable()) - len(removed); left > 0 {
		out.line("%d changed meanwhile, and %s not touched.", left, plural.Pick(left, "was", "were"))
	}
	if o.emptiesLedger(shown) && o.emptiesLedger(now) {
		unchanged := client.Preconditions{ResourceVersion: &o.restored.ResourceVersion}
		if err := o.Installation.Client.Delete(ctx, o.restored, unchanged); err != nil {
			return result, err
		}
		out.line("Deleted TargetLedger %s.", o.restored.Name)
	}
	return result, nil
}

func printSelection(out *screen, s inspect.Selection) {
	out.line("%s", s.Pool)
	var rows [][]tinted
	for _, c := range s.Candidates {
		action := actionMarks[inspect.Deregister]
		if c.Kept != "" {
			action = tinted{inspect.OK, "  keep"}
		}
		rows = append(rows, append([]tinted{action}, cells(c.Target, string(c.Health), c.Kept)...))
	}
	new(table).print(out, "  ", rows)
	switch {
	case len(rows) == 0:
		out.line("  No target passes the filters.")
	case s.Serving == 0 && len(s.Removable()) > 0:
		out.line("%s No target would be left serving.", mark(inspect.Warning))
	default:
		out.line("  %s would stay.", plural.Count(s.Serving, "serving target"))
	}
}
