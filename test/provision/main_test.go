// Package provision tests what provisioning does on any cloud. Hawser, the API server and OpenTofu
// are real, and the templates build terraform_data, which needs no provider.
package provision

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hawser.dev/hawser/test/provision/scene"
	"hawser.dev/hawser/test/sandbox"
	"hawser.dev/hawser/test/tool"
)

var cluster *sandbox.Cluster

func TestMain(m *testing.M) {
	if tool.Short() {
		return
	}
	var err error
	cluster, err = scene.StartCluster(false)
	if err != nil {
		log.Fatal(err)
	}
	code := m.Run()
	cluster.Stop()
	os.Exit(code)
}

// module writes its inputs and its environment into a folder. While the folder has a file named
// gate, an apply stops half way, with the load balancer built.
const module = `
variable "name" {}
variable "routes" {}
variable "extra" {}
variable "internal" {}
variable "certificates" { sensitive = true }
variable "folder" {}

resource "terraform_data" "lb" {
  input            = lookup(var.extra, "address", "192.0.2.1")
  triggers_replace = lookup(var.extra, "address", "192.0.2.1")

  provisioner "local-exec" {
    command = "echo built >> ${var.folder}/builds"
  }
}

resource "terraform_data" "rest" {
  depends_on       = [terraform_data.lb]
  triggers_replace = sha256(local.seen)

  provisioner "local-exec" {
    environment = { SEEN = local.seen }
    command     = <<-EOT
      cd ${var.folder}; echo waiting > ${var.name}.waiting
      while [ -e gate ]; do sleep 0.1; done
      env > environment; printf %s "$SEEN" > seen
    EOT
  }
}

locals {
  seen = nonsensitive(jsonencode({
    routes       = [for route in var.routes : "${route.host}${route.path} ${route.pool}"]
    extra        = var.extra
    internal     = var.internal
    certificates = [for certificate in var.certificates : sha256(certificate.certificate)]
    sensitive    = sensitive(true)
  }))
}

output "lb_ip" { value = terraform_data.lb.input }
`

type world struct {
	*scene.Scene
	folder string
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	return newSerialWorld(t)
}

func newSerialWorld(t *testing.T) *world { return newWorldIn(t, cluster) }

func newWorldIn(t *testing.T, cluster *sandbox.Cluster) *world {
	w := &world{Scene: scene.New(t, cluster), folder: t.TempDir()}
	w.Config += fmt.Sprintf("classes:\n  terraform: &class {template: module, variables: {folder: %q}}\n  %s: *class\n",
		w.folder, w.Namespace)
	w.ConfigMap(w.Home, "module", map[string]string{"main.tf": module})
	w.Services("one", "two")
	w.UseChartAccount()
	return w
}

func (w *world) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(w.folder, name))
	return string(data)
}

// sees waits until the module was applied with inputs that have all these texts.
func (w *world) sees(texts ...string) {
	w.Helper()
	w.Eventually(func() error {
		for _, text := range texts {
			if seen := w.read("seen"); !strings.Contains(seen, text) {
				return fmt.Errorf("the module saw %s, without %s", seen, text)
			}
		}
		return nil
	})
}

func (w *world) builds() int { return strings.Count(w.read("builds"), "built") }

// shut closes the gate.
func (w *world) shut() (open func()) {
	gate := filepath.Join(w.folder, "gate")
	w.Must(os.WriteFile(gate, nil, 0o600))
	return func() { w.Must(os.Remove(gate)) }
}

func (w *world) atGate() int {
	waiting, _ := filepath.Glob(filepath.Join(w.folder, "*.waiting"))
	return len(waiting)
}

func (w *world) awaitGate(runs int) {
	w.Helper()
	w.Eventually(func() error { return scene.Equal("runs at the gate", w.atGate(), runs) })
}
