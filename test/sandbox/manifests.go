package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"hawser.dev/hawser/test/tool"
)

// Folders for Options.CRDs and InstallCRDs.
const (
	HawserCRDs = "config/crd"
	// TargetGroupBindingCRDs holds our own rendering of the elbv2.k8s.aws kinds.
	TargetGroupBindingCRDs = "test/sandbox/testdata/elbv2"
)

// GatewayAPI returns the path of a file or folder of the Gateway API's release that Hawser is built with.
func GatewayAPI(path string) (string, error) {
	dir, err := ModuleDir(".", "sigs.k8s.io/gateway-api")
	return filepath.Join(dir, path), err
}

// ModuleDir returns where the source is of a module that the one in a folder requires.
func ModuleDir(folder, module string) (string, error) {
	list := exec.Command("go", "list", "-C", folder, "-m", "-f={{.Dir}}", module)
	list.Stderr = os.Stderr
	dir, err := list.Output()
	return strings.TrimSpace(string(dir)), err
}

// GatewayCRDs is where GatewayAPI has the CRDs of the standard channel.
const GatewayCRDs = "config/crd/standard"

// InstallCRDs installs files or folders of CRDs and waits until they are served. A relative path
// starts at the checkout's root.
func (c *Cluster) InstallCRDs(paths ...string) error {
	root, err := tool.Root()
	if err != nil {
		return err
	}
	opts := envtest.CRDInstallOptions{ErrorIfPathMissing: true, MaxTime: startTimeout}
	for _, path := range paths {
		if !filepath.IsAbs(path) {
			path = filepath.Join(root, path)
		}
		opts.Paths = append(opts.Paths, path)
	}
	_, err = envtest.InstallCRDs(c.Config, opts)
	return err
}

// Apply applies YAML documents on the server side. Objects that name no namespace get the given one.
func (c *Cluster) Apply(ctx context.Context, namespace, manifests string) error {
	decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(manifests), 4096)
	for {
		var obj unstructured.Unstructured
		err := decoder.Decode(&obj.Object)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if len(obj.Object) == 0 {
			continue
		}
		namespaced, err := c.Client.IsObjectNamespaced(&obj)
		if err != nil {
			return err
		}
		if namespaced && obj.GetNamespace() == "" {
			obj.SetNamespace(namespace)
		}
		err = c.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(&obj), client.FieldOwner("sandbox"),
			client.ForceOwnership)
		if err != nil {
			return fmt.Errorf("apply %s %s: %w", obj.GetKind(), obj.GetName(), err)
		}
	}
}

// NewNamespace creates a namespace whose name starts with prefix, and returns the name.
func (c *Cluster) NewNamespace(ctx context.Context, prefix string, labels map[string]string) (string, error) {
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: prefix + "-", Labels: labels}}
	err := c.Client.Create(ctx, ns)
	return ns.Name, err
}
