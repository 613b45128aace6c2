// Package cli holds the commands: their flags, and what they print.
package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Main runs the command line, and returns the exit code.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	root := NewRoot()
	switch filepath.Base(os.Args[0]) {
	case "kubectl-hawser":
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl hawser"}
	case "kubectl_complete-hawser":
		// kubectl runs the program of this name to complete a plugin's arguments.
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, os.Args[1:]...))
	default:
		root.SetArgs(modernize(os.Args[1:]))
	}
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "hawser:", err)
		return 1
	}
	return 0
}

// NewRoot returns the command tree.
func NewRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "hawser",
		Short:         "Tie Kubernetes Services to load balancers outside the cluster",
		Version:       build().Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	imports := &cobra.Command{Use: "import", Short: "Take over from another controller"}
	imports.AddCommand(newImportBindings(), newImportIngress())
	root.AddCommand(newRun(), newStatus(), newExplain(), newPlan(), newCheck(), newRelease(), newVersion())
	root.AddCommand(newDrain(), newUndrain(), newHandBack(), imports, newState())
	root.AddCommand(newRender(), newModule(), newFallback(), newSleep(), newHAProxy())
	return root
}

// modernize accepts the older tools' invocations: no subcommand, long flags with one
// dash, and the binary's path as the first argument.
func modernize(args []string) []string {
	// Without arguments: in a pod that is how the older tools ran, and elsewhere it is someone looking around.
	if len(args) == 0 {
		if os.Getenv("KUBERNETES_SERVICE_HOST") != "" {
			return []string{"run"}
		}
		return args
	}
	args = slices.Clone(args)
	if strings.HasSuffix(args[0], "/terraform-ingress-controller") {
		args[0] = "run"
	}
	runFlags := newRun().Flags()
	for i, arg := range args {
		name, _, _ := strings.Cut(arg, "=")
		if len(name) > 2 && name[0] == '-' && runFlags.Lookup(name[1:]) != nil {
			args[i] = "-" + arg
		}
	}
	if meansRun(args, runFlags) {
		return append([]string{"run"}, args...)
	}
	return args
}

// meansRun reports whether args are flags of hawser run, with no command among them.
func meansRun(args []string, runFlags *pflag.FlagSet) bool {
	first, isFlag := strings.CutPrefix(args[0], "--")
	if !isFlag {
		return false
	}
	err := runFlags.Parse(args)
	if err == nil && runFlags.NArg() == 0 {
		return true
	}
	if cmd, _, err := NewRoot().Find(runFlags.Args()); err == nil && cmd.HasParent() {
		return false
	}
	// The flags have a mistake. If the first one shows that run is meant, its error message is the most useful.
	name, _, _ := strings.Cut(first, "=")
	return name != "kubeconfig" && name != "config" && runFlags.Lookup(name) != nil
}
