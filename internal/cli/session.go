package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	crlog "sigs.k8s.io/controller-runtime/pkg/log"

	"hawser.dev/hawser/internal/app"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/inspect"
)

// silent is the logger of the commands for people, which print what they have to say.
var silent = slog.New(slog.DiscardHandler)

var errNoCluster = errors.New("no cluster: pass --kubeconfig, or set KUBECONFIG")

// session holds the flags that the commands for people share.
type session struct {
	kubectl         *genericclioptions.ConfigFlags
	format          format
	hawserNamespace string
	// runFlags name the flags of hawser run that this command takes too. Each overrides the installed Deployment's.
	runFlags []string
}

func newSession(cmd *cobra.Command) *session {
	s := &session{kubectl: genericclioptions.NewConfigFlags(true)}
	s.kubectl.AddFlags(cmd.Flags())
	s.format.addFlag(cmd)
	complete := func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		names := s.names(cmd.Context(), "namespace", "")
		return names, cobra.ShellCompDirectiveNoFileComp
	}
	_ = cmd.RegisterFlagCompletionFunc("namespace", complete) // It fails only for an unknown flag.
	return s
}

// addInstallFlags is for the commands that have to know how Hawser runs.
func (s *session) addInstallFlags(cmd *cobra.Command, runFlags ...string) {
	shared := []string{
		"config",
		"namespaces",
		"target-group-bindings",
		"security-groups",
		"gateway-api",
		"load-balancer-services",
	}
	s.addRunFlags(cmd, append(shared, runFlags...)...)
}

func (s *session) addRunFlags(cmd *cobra.Command, names ...string) {
	s.addNamespaceFlag(cmd)
	s.runFlags = names
	run := newRun().Flags()
	for _, name := range s.runFlags {
		flag := run.Lookup(name)
		flag.Usage += ". Default: as installed"
		cmd.Flags().AddFlag(flag)
	}
}

func (s *session) addNamespaceFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.hawserNamespace, "hawser-namespace", "",
		"Hawser's own namespace. Default: POD_NAMESPACE, the installed one, or the kubeconfig's")
}

// namespace returns the namespace that kubectl would work in.
func (s *session) namespace() (string, error) {
	namespace, _, err := s.kubectl.ToRawKubeConfigLoader().Namespace()
	if clientcmd.IsEmptyConfig(err) {
		return "", errNoCluster
	}
	return namespace, err
}

// contextNamespace is the kubeconfig's namespace. It ignores --namespace, which says nothing about where Hawser runs.
func (s *session) contextNamespace() string {
	kubeconfig, _ := s.kubectl.ToRawKubeConfigLoader().RawConfig()
	if current := kubeconfig.Contexts[cmp.Or(*s.kubectl.Context, kubeconfig.CurrentContext)]; current != nil {
		return cmp.Or(current.Namespace, metav1.NamespaceDefault)
	}
	return metav1.NamespaceDefault
}

// clusterName says where a command acts, for someone who has two clusters at hand.
func (s *session) clusterName() string {
	kubeconfig, _ := s.kubectl.ToRawKubeConfigLoader().RawConfig()
	name := cmp.Or(*s.kubectl.Context, kubeconfig.CurrentContext)
	if name == "" {
		return "this cluster"
	}
	return "context " + name
}

// podNamespace is set in Hawser's own pod.
func podNamespace() string { return os.Getenv("POD_NAMESPACE") }

// findHawser returns Hawser's namespace. It is trusted if the caller or an administrator named it.
func (s *session) findHawser(ctx context.Context, c client.Reader) (namespace string, trusted bool, err error) {
	if named := cmp.Or(s.hawserNamespace, podNamespace()); named != "" {
		return named, true, nil
	}
	namespace, trusted, err = inspect.FindNamespace(ctx, c)
	return cmp.Or(namespace, s.contextNamespace()), trusted, err
}

// connect reaches the cluster as kubectl would. The result has only its clients.
func (s *session) connect() (*inspect.Installation, error) {
	// Without a logger, controller-runtime prints a stack trace after a while.
	crlog.SetLogger(logr.Discard())
	server, err := s.kubectl.ToRESTConfig()
	if clientcmd.IsEmptyConfig(err) || err == nil && s.lacksKubeconfig(server) {
		return nil, errNoCluster
	}
	if err != nil {
		return nil, err
	}
	server.QPS, server.UserAgent = -1, "hawser"
	server.WarningHandlerWithContext = rest.NoWarnings{}
	kinds, err := app.Scheme()
	if err != nil {
		return nil, err
	}
	typed, err := kubernetes.NewForConfig(server)
	if err != nil {
		return nil, err
	}
	generic, err := client.New(server, client.Options{Scheme: kinds})
	return &inspect.Installation{Kube: typed, Client: generic}, err
}

// lacksKubeconfig reports whether server is only the address that kubectl falls back on.
func (s *session) lacksKubeconfig(server *rest.Config) bool {
	if server.Host != clientcmd.ClusterDefaults.Server || *s.kubectl.APIServer != "" {
		return false
	}
	kubeconfig, err := s.kubectl.ToRawKubeConfigLoader().RawConfig()
	return err == nil && len(kubeconfig.Clusters) == 0
}

// open connects, and finds out how Hawser runs: from its Deployment if there is one, and from the flags.
func (s *session) open(cmd *cobra.Command) (*inspect.Installation, error) {
	installation, err := s.connect()
	if err != nil {
		return nil, err
	}
	namespace, trusted, err := s.findHawser(cmd.Context(), installation.Client)
	if err != nil {
		return nil, err
	}
	if trusted {
		installation.Deployment, err = inspect.FindDeployment(cmd.Context(), installation.Client, namespace)
		if err != nil {
			return nil, err
		}
	}
	options, err := s.runOptions(cmd, installation)
	if err != nil {
		return nil, err
	}
	if err := s.checkNamespaces(cmd, installation.Kube, options.Namespaces); err != nil {
		return nil, err
	}
	cfg, err := installedConfig(cmd, installation, options.ConfigFile)
	if err != nil {
		return nil, err
	}
	options.Namespace, options.Config = namespace, cfg
	installation.Install = options.Install()
	installation.Policy = cfg.Policy
	installation.LeavingTaints = cfg.Nodes.LeavingTaints
	installation.Clouds = app.Clouds(cfg, installation.Client, namespace, silent)
	installation.Firewalls = app.Firewalls(installation.Clouds)
	return installation, nil
}

// runOptions returns the options of the Deployment, or else the defaults, with this command's flags laid over them.
func (s *session) runOptions(cmd *cobra.Command, installation *inspect.Installation) (app.Options, error) {
	var o runOptions
	run := pflag.NewFlagSet("run", pflag.ContinueOnError)
	run.SetOutput(io.Discard)
	run.ParseErrorsAllowlist.UnknownFlags = true
	o.addFlags(run)
	if d := installation.Deployment; d != nil {
		if err := run.Parse(modernize(installation.Container().Args)); err != nil {
			return o.Options, fmt.Errorf("the arguments of Deployment %s/%s: %w", d.Namespace, d.Name, err)
		}
	}
	var err error
	for _, name := range s.runFlags {
		if given := cmd.Flags().Lookup(name); given.Changed {
			err = errors.Join(err, copyValue(run.Lookup(name).Value, given.Value))
		}
	}
	o.Namespaces = cleanList(o.Namespaces)
	return o.Options, err
}

func copyValue(to, from pflag.Value) error {
	if list, isList := from.(pflag.SliceValue); isList {
		return to.(pflag.SliceValue).Replace(list.GetSlice())
	}
	return to.Set(from.String())
}

// checkNamespaces catches a mistyped namespace, which would read as one in which nothing is bound.
func (s *session) checkNamespaces(cmd *cobra.Command, kube kubernetes.Interface, watched []string) error {
	typed := []string{*s.kubectl.Namespace, s.hawserNamespace}
	if slices.Contains(s.runFlags, "namespaces") && cmd.Flags().Changed("namespaces") {
		typed = append(typed, watched...)
	}
	for _, name := range cleanList(typed) {
		_, err := kube.CoreV1().Namespaces().Get(cmd.Context(), name, metav1.GetOptions{})
		if !apierrors.IsNotFound(err) {
			continue
		}
		if name != s.hawserNamespace {
			return fmt.Errorf("there is no namespace %q in this cluster; check the name and the context", name)
		}
		warn(cmd, []string{fmt.Sprintf("there is no namespace %q yet, so there are no ledgers", name)})
	}
	return nil
}

// installedConfig reads the file from the caller's disk, unless it is the Deployment that names it.
func installedConfig(cmd *cobra.Command, installation *inspect.Installation, file string) (*config.Config, error) {
	if file == "" || cmd.Flags().Changed("config") {
		cfg, warnings, err := loadConfig(file)
		if err == nil {
			warn(cmd, warnings)
		}
		return cfg, err
	}
	cfg, err := installation.MountedConfig(cmd.Context(), file)
	if err != nil {
		warn(cmd, []string{"Hawser's configuration cannot be read, so its policy and named credentials are left out; " +
			"pass --config: " + err.Error()})
		return config.Default(), nil
	}
	return cfg, nil
}
