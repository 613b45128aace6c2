package cli

import (
	"context"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"hawser.dev/hawser/internal/binding/ledger"
	"hawser.dev/hawser/internal/inspect"
	"hawser.dev/hawser/internal/kube"
	"hawser.dev/hawser/internal/provision/backup"
	"hawser.dev/hawser/internal/provision/state"
)

// standardStream is the file name that means standard input or output.
const standardStream = "-"

func newState() *cobra.Command {
	cmd := &cobra.Command{Use: "state", Short: "Back up and restore the load balancers' states"}
	cmd.AddCommand(newStateBackup(), newStateRestore())
	return cmd
}

// newStateSession has no --namespace, which would read as a filter or as Hawser's own.
func newStateSession(cmd *cobra.Command) *session {
	s := &session{kubectl: genericclioptions.NewConfigFlags(true)}
	s.kubectl.Namespace = nil
	s.kubectl.AddFlags(cmd.Flags())
	s.addNamespaceFlag(cmd)
	return s
}

// storesIn returns those of the Hawser in a namespace.
func storesIn(ctx context.Context, installation *inspect.Installation, namespace string) (backup.Stores, error) {
	cluster, err := kube.ClusterID(ctx, installation.Kube)
	c := installation.Client
	return backup.Stores{
		States:  state.Store{Reader: c, Writer: c, Namespace: namespace, Cluster: string(cluster)},
		Ledgers: ledger.Store{Client: c, Namespace: namespace, Cluster: cluster},
	}, err
}
