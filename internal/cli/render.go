package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"hawser.dev/hawser/internal/app"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/plural"
	"hawser.dev/hawser/internal/provision/gateway"
	"hawser.dev/hawser/internal/provision/guard"
	"hawser.dev/hawser/internal/provision/ingress"
	"hawser.dev/hawser/internal/provision/lbservice"
	"hawser.dev/hawser/internal/provision/manifest"
	"hawser.dev/hawser/internal/provision/render"
)

type renderOptions struct {
	service                      string
	files, templateNamespaces    []string
	config, namespace, home, out string
	ingress, gateway             string
	strict                       bool
}

func newRender() *cobra.Command {
	var o renderOptions
	cmd := &cobra.Command{
		Use:   "render [-f] FILE...",
		Short: "Print what would be applied for an Ingress, a Gateway or a Service, from files and with no cluster",
		Long: "Print the module and the variables that Hawser would apply. " +
			"The files hold the Ingress, or the Gateway and\n" +
			"its routes, the Services, and any Secrets, ConfigMaps, classes, ReferenceGrants and Nodes that they need.\n" +
			"Private keys are left out. Warnings go to standard error.",
		Example: "  hawser render --config examples/ingress-openstack/config.yaml " +
			"-f examples/ingress-openstack/manifests.yaml",
		RunE: func(cmd *cobra.Command, args []string) error {
			o.files = append(o.files, args...)
			return o.run(cmd)
		},
	}
	f := cmd.Flags()
	f.StringSliceVarP(&o.files, "filename", "f", nil, "Manifests: a file, a folder, or - for standard input")
	f.StringVar(&o.config, "config", "", "The configuration file")
	f.StringVarP(&o.namespace, "namespace", "n", "default", "The namespace of objects that name none")
	f.StringVar(&o.home, "hawser-namespace", "hawser", "Hawser's own namespace, where an administrator's templates are")
	f.StringSliceVar(&o.templateNamespaces, "template-namespaces", []string{"*"},
		"Namespaces whose own ConfigMaps may supply templates")
	f.StringVar(&o.ingress, "ingress", "", "Render only the load balancer of this Ingress")
	f.StringVar(&o.gateway, "gateway", "", "Render only the load balancer of this Gateway")
	f.StringVar(&o.service, "service", "", "Render only the load balancer of this Service")
	f.StringVar(&o.out, "output-dir", "", "Write the files of one load balancer into this folder")
	f.BoolVar(&o.strict, "strict", false, "Fail if there is a warning")
	cmd.MarkFlagsMutuallyExclusive("ingress", "gateway", "service")
	return cmd
}

func (o *renderOptions) run(cmd *cobra.Command) error {
	cfg, warnings, err := config.Load(o.config)
	if err != nil {
		return err
	}
	files := &manifest.Files{Namespace: o.namespace, LeavingTaints: cfg.Nodes.LeavingTaints}
	for _, name := range o.files {
		if name == "-" {
			err = files.Read(cmd.InOrStdin(), "standard input")
		} else {
			err = files.ReadPath(name, o.config)
		}
		if err != nil {
			return err
		}
	}
	previews, err := o.previews(app.NewRenderer(cfg, o.home, o.templateNamespaces), files)
	switch {
	case err != nil:
		return err
	case len(previews) == 0:
		return errors.New("the files hold no such Ingress of Hawser's, and no such Gateway or Service; " +
			"include its IngressClass or GatewayClass, give an Ingress the annotation " +
			"kubernetes.io/ingress.class: terraform, or give a Service the loadBalancerClass hawser.dev/default")
	case len(previews) > 1 && o.out != "":
		return fmt.Errorf(
			"the files make %s; pick one with --ingress, --gateway or --service",
			plural.Count(len(previews), "load balancer"),
		)
	}

	for _, preview := range previews {
		warnings = append(warnings, preview.Warnings...)
		for _, policy := range guard.Unenforced(manifest.All[unstructured.Unstructured](files), preview.Served) {
			warnings = append(warnings, policy+"; "+guard.UnenforcedFix)
		}
		err = o.print(cmd, preview)
		if err != nil {
			break
		}
	}
	for _, warning := range warnings {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning)
	}
	if err == nil && o.strict && len(warnings) > 0 {
		return errors.New("there are warnings, and --strict is set")
	}
	return err
}

func (o *renderOptions) previews(r *render.Renderer, files *manifest.Files) ([]render.Preview, error) {
	var ingresses, gateways, services []render.Preview
	var ingressErr, gatewayErr error
	if o.gateway+o.service == "" {
		ingresses, ingressErr = ingress.Previews(r, files, o.ingress)
	}
	if o.ingress+o.service == "" {
		gateways, gatewayErr = gateway.Previews(r, files, o.gateway)
	}
	if o.ingress+o.gateway == "" {
		services = lbservice.Previews(r, files, o.service)
	}
	return slices.Concat(ingresses, gateways, services), errors.Join(ingressErr, gatewayErr)
}

func (o *renderOptions) print(cmd *cobra.Command, preview render.Preview) error {
	if preview.Err != nil {
		return fmt.Errorf("%s %s: %w", preview.Kind, preview.Name, preview.Err)
	}
	if o.out != "" {
		return writeFiles(cmd, o.out, preview.Files)
	}
	for _, name := range slices.Sorted(maps.Keys(preview.Files)) {
		text := strings.TrimSpace(preview.Files[name])
		fmt.Fprintf(cmd.OutOrStdout(), "# ==> %s: %s <==\n%s\n\n", preview.Name, name, text)
	}
	return nil
}
