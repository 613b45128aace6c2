package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	crlog "sigs.k8s.io/controller-runtime/pkg/log"

	"hawser.dev/hawser/internal/app"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/lenient"
)

// gcPercent is far under Go's default of 100. A controller mostly idles, so its memory costs more than its CPU.
const gcPercent = 15

// runOptions are the flags of hawser run.
type runOptions struct {
	app.Options
	kubeconfig string
	debug      bool
	logFormat  string
}

func newRun() *cobra.Command {
	var o runOptions
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Start the controller",
		Long: "Start the controller. It needs a cluster and the standard AWS environment, and nothing else.\n" +
			"It keeps its ledgers in POD_NAMESPACE, or else in the kubeconfig's namespace.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context()) },
	}
	o.addFlags(cmd.Flags())
	return cmd
}

func (o *runOptions) addFlags(f *pflag.FlagSet) {
	f.StringVar(&o.kubeconfig, "kubeconfig", "",
		"The cluster. Default: KUBECONFIG, ~/.kube/config, or the pod's service account")
	f.StringVar(&o.ConfigFile, "config", "", "The configuration file")
	f.StringSliceVar(&o.Namespaces, "namespaces", nil, "Watch only these namespaces")
	f.BoolVar(&o.TargetGroupBindings, "target-group-bindings", false, "Also serve elbv2.k8s.aws TargetGroupBindings")
	f.BoolVar(&o.SecurityGroups, "security-groups", false,
		"Keep the security group rules that bindings ask for under networking")
	f.BoolVar(
		&o.GatewayAPI,
		"gateway-api",
		false,
		"Also serve the Gateways of classes whose controller is hawser.dev/gateway",
	)
	f.BoolVar(&o.LoadBalancerServices, "load-balancer-services", false,
		"Also serve the Services whose loadBalancerClass is hawser.dev/default or hawser.dev/NAME")
	f.BoolVar(&o.LeaderElect, "leader-elect", true, "Act only while holding the Lease")
	f.StringVar(&o.MetricsAddress, "metrics-bind-address", ":8080", "Where to serve /metrics; 0 turns it off")
	f.StringVar(&o.ProbeAddress, "health-probe-bind-address", ":8081",
		"Where to serve /healthz and /readyz; 0 turns it off")
	f.IntVar(&o.WebhookPort, "webhook-port", 0, "Serve the pod webhook on this port; off unless set")
	f.StringVar(&o.WebhookHost, "webhook-bind-host", "", "Serve the pod webhook only on this address")
	f.StringVar(&o.WebhookConfiguration, "webhook-configuration", "hawser",
		"The MutatingWebhookConfiguration whose caBundle Hawser keeps")
	f.StringVar(&o.WebhookCertDir, "webhook-cert-dir", "",
		"Take tls.crt and tls.key from this folder, as cert-manager supplies them")
	f.StringVar(&o.TerraformBinary, "terraform-binary", "",
		"OpenTofu or Terraform. Default: tofu on PATH, else terraform")
	f.StringVar(&o.PluginDir, "plugin-dir", "", "Take providers only from this folder, laid out as a filesystem mirror")
	f.StringSliceVar(&o.TemplateNamespaces, "template-namespaces", nil,
		"Namespaces whose own ConfigMaps may supply templates, or *")
	f.BoolVar(&o.DryRun, "dry-run", false, "Plan and log; write nothing to any cloud or to Kubernetes")
	f.BoolVar(&o.debug, "debug", false, "Log details too")
	f.StringVar(&o.logFormat, "log-format", "json", "json or text")
}

func (o *runOptions) run(ctx context.Context) error {
	log, err := newLogger(o.logFormat, o.debug)
	if err != nil {
		return err
	}
	o.TemplateNamespaces = cleanList(o.TemplateNamespaces)
	o.Namespaces = cleanList(o.Namespaces)
	for _, namespace := range o.Namespaces {
		if len(validation.IsDNS1123Label(namespace)) > 0 {
			return fmt.Errorf("--namespaces: %q is not the name of a namespace; "+
				"list names with commas, or leave the flag out to watch all", namespace)
		}
	}
	if o.WebhookPort < 0 || o.WebhookPort > 65535 {
		return errors.New("--webhook-port is a port from 1 to 65535, or 0 for no webhook")
	}
	cfg, warnings, err := loadConfig(o.ConfigFile)
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		log.Warn(warning)
	}
	server, namespace, err := loadKubeconfig(cmp.Or(o.kubeconfig, cfg.Kubernetes.Kubeconfig), cfg.Kubernetes.APIHost)
	if err != nil {
		return err
	}
	o.Config, o.Namespace = cfg, namespace
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	return app.Run(ctx, server, o.Options, log)
}

// loadConfig reads the named file, or else the one that ingress-terraform would.
func loadConfig(path string) (*config.Config, []string, error) {
	if home, err := os.UserHomeDir(); path == "" && err == nil {
		if found, _ := filepath.Glob(filepath.Join(home, ".ingress_terraform.y*ml")); len(found) > 0 {
			path = found[0]
		}
	}
	return config.Load(path)
}

// cleanList trims and sorts a list in place, and drops its repeats and empty items.
func cleanList(list []string) []string {
	for i := range list {
		list[i] = lenient.Trim(list[i])
	}
	slices.Sort(list)
	return slices.DeleteFunc(slices.Compact(list), func(s string) bool { return s == "" })
}

// loadKubeconfig returns the API server and Hawser's own namespace.
func loadKubeconfig(kubeconfig, host string) (*rest.Config, string, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	overrides := &clientcmd.ConfigOverrides{}
	overrides.ClusterInfo.Server = host
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	cfg, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", errors.New("no cluster: pass --kubeconfig, set KUBECONFIG, or run Hawser in a pod")
	}
	if err != nil {
		return nil, "", fmt.Errorf("reading the kubeconfig: %w", err)
	}
	// The API server's own fairness does the limiting. A limit here would queue a removal behind status writes.
	cfg.QPS, cfg.UserAgent = -1, "hawser"
	namespace, _, err := loader.Namespace()
	return cfg, cmp.Or(podNamespace(), namespace), err
}

func newLogger(format string, debug bool) (*slog.Logger, error) {
	handler := func(level slog.Level) slog.Handler {
		if debug {
			level = slog.LevelDebug
		}
		if format == "text" {
			return slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level})
		}
		return slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: level})
	}
	if format != "json" && format != "text" {
		return nil, fmt.Errorf("--log-format is json or text, not %q", format)
	}
	// The libraries' own chatter shows only with --debug.
	libraries := logr.FromSlogHandler(handler(slog.LevelWarn))
	crlog.SetLogger(libraries)
	klog.SetLogger(libraries)
	log := slog.New(handler(slog.LevelInfo))
	slog.SetDefault(log)
	return log, nil
}
