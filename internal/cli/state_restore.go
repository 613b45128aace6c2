package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"hawser.dev/hawser/internal/plural"
	"hawser.dev/hawser/internal/provision/backup"
)

type stateRestoreOptions struct {
	*session
	backup.Restore
	dryRun bool
}

func newStateRestore() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Put the states of a backup into this cluster",
		Long: "Put back the states that this cluster lacks, so that each load balancer keeps its address. " +
			"It asks no cloud.\nIn a new cluster, run it before you apply the Ingresses and Gateways. " +
			"With - as FILE it reads standard input.",
		Args: cobra.ExactArgs(1),
	}
	o := &stateRestoreOptions{session: newStateSession(cmd)}
	f := cmd.Flags()
	f.BoolVar(&o.OldClusterIsGone, "old-cluster-is-gone", false,
		"Take over another cluster's load balancers. Hawser must never run there again, "+
			"and that cluster's pods and nodes leave the pools")
	f.StringSliceVar(&o.Overwrite, "overwrite", nil,
		"Replace this cluster's states of the load balancers with these IDs, even if they are newer or different")
	f.BoolVar(&o.dryRun, "dry-run", false, "Only show what would be done")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := o.prepare(cmd, args[0]); err != nil {
			return err
		}
		return o.run(cmd)
	}
	return cmd
}

func (o *stateRestoreOptions) prepare(cmd *cobra.Command, path string) (err error) {
	var data []byte
	if path == standardStream {
		path = "standard input"
		data, err = io.ReadAll(cmd.InOrStdin())
	} else {
		data, err = os.ReadFile(path)
	}
	if err != nil {
		return err
	}
	o.Backup, err = backup.Decode(data)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	installation, err := o.connect()
	if err != nil {
		return err
	}
	home, trusted, err := o.findHawser(cmd.Context(), installation.Client)
	if err != nil {
		return err
	}
	if !trusted {
		// A state can hold secrets, so it is not put into a namespace that may be a tenant's.
		return errors.New("cannot tell where Hawser is installed; install it first, or pass --hawser-namespace")
	}
	o.Stores, err = storesIn(cmd.Context(), installation, home)
	return err
}

func (o *stateRestoreOptions) run(cmd *cobra.Command) error {
	steps, err := o.Plan(cmd.Context())
	if err != nil {
		return err
	}
	out := cmd.OutOrStdout()
	fmt.Fprintf(out, "The backup of %s, into namespace %s of %s:\n",
		o.Backup.Taken.Format(time.RFC3339), o.States.Namespace, o.clusterName())
	restored, refused := 0, 0
	for _, step := range steps {
		if !o.dryRun {
			if err := o.Apply(cmd.Context(), step); err != nil {
				return fmt.Errorf("load balancer %s: %w; run the restore again to go on", step.Record.ID, err)
			}
		}
		fmt.Fprintf(out, "%-9s  %s  %s  %s\n", cmp.Or(step.Action, "refuse"), step.Record.ID,
			cmp.Or(step.Record.Outputs.Address(), "no address"), step.Record.Description)
		switch {
		case step.Refused != nil:
			refused++
			fmt.Fprintf(out, "%11s%v\n", "", step.Refused)
		case step.Action == backup.Keep:
			fmt.Fprintf(out, "%11sthe cluster's state is the same or newer\n", "")
		default:
			restored++
		}
	}
	if o.dryRun || restored == 0 {
		fmt.Fprintln(out, "Nothing was changed.")
	} else {
		fmt.Fprintf(out, "Restored %s. Apply the Ingresses and Gateways, and watch hawser status -A.\n"+
			"Members that came after the backup may stay as FOREIGN; hawser release removes those.\n",
			plural.Count(restored, "load balancer"))
	}
	if refused > 0 {
		return fmt.Errorf("%s cannot be restored as things stand", plural.Count(refused, "load balancer"))
	}
	return nil
}
