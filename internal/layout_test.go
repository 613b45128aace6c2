// Package internal_test checks which package may import which.
package internal_test

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// layers lists the packages under internal, callers first. A package may import only those in the rows below its own.
// A name that is written out wins over a pattern.
var layers = [][]string{
	{"cli"},
	{"app", "inspect"},
	{"access"},

	// Provisioning builds a load balancer, and then has its pools bound.
	{"provision/ingress/*"},
	{"provision/ingress", "provision/gateway", "provision/lbservice"},
	{"provision"},
	{"provision/render", "provision/driver/*"},
	{"provision/driver"},
	{"provision/lookup", "provision/backup"},
	{"provision/guard"},
	{"provision/state"},
	{"provision/template", "provision/manifest", "provision/settings"},
	{"provision/model"},
	{"provision/certificate", "provision/expression", "provision/tofu"},

	// Rollouts build on bindings.
	{"rollout/*"},
	{"rollout"},

	// Binding keeps a pool filled.
	{"binding/source/*", "binding/kubeview", "binding/status"},
	{"binding/engine"},
	{"binding/source", "binding/ledger"},
	{"binding/plan"},
	{"binding/resolve", "binding/pace", "binding/firewall"},

	// Both jobs stand on these.
	{"cloud/*", "watched"},
	{"config", "cloud/haproxy/host"},
	{"cloud/haproxy/socket"},
	{"policy"},
	{"cloud"},
	{"annotation", "fallback", "gather", "kube", "lenient", "metrics", "plural", "problem"},
}

// pure packages decide from values alone, so that their tests and the simulation need no cluster and no cloud.
var pure = []string{"binding/plan", "binding/resolve", "binding/pace", "binding/firewall", "provision/model"}

// clients are the libraries that reach a cluster or a cloud.
var clients = []string{"k8s.io/client-go", "sigs.k8s.io/controller-runtime", "github.com/aws", "github.com/gophercloud"}

const prefix = "hawser.dev/hawser/internal/"

// goPackage is what go list prints. Deps are the imports of any depth.
type goPackage struct {
	ImportPath, Dir string
	Imports, Deps   []string
	GoFiles         []string
}

// packages returns those under internal, by their names in the tables above.
func packages(t *testing.T) map[string]goPackage {
	t.Helper()
	list := exec.CommandContext(t.Context(), "go", "list", "-json=ImportPath,Dir,Imports,Deps,GoFiles", "./...")
	list.Stderr = os.Stderr
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	found := map[string]goPackage{}
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p goPackage
		if err := decoder.Decode(&p); err != nil {
			t.Fatal(err)
		}
		// go test keeps a result until a file that the test read changes, and it cannot see what go list reads.
		if _, err := os.ReadDir(p.Dir); err != nil {
			t.Fatal(err)
		}
		if name, isInternal := strings.CutPrefix(p.ImportPath, prefix); isInternal {
			found[name] = p
		}
	}
	return found
}

// layerOf returns a package's row, or -1.
func layerOf(name string) int {
	if row := slices.IndexFunc(layers, func(row []string) bool { return slices.Contains(row, name) }); row >= 0 {
		return row
	}
	return slices.IndexFunc(layers, func(row []string) bool { return slices.Contains(row, path.Dir(name)+"/*") })
}

func within(name, folder string) bool { return name == folder || strings.HasPrefix(name, folder+"/") }

func TestNoImportClimbs(t *testing.T) {
	for name, p := range packages(t) {
		if layerOf(name) < 0 {
			t.Errorf("%s is in no layer; add it to the table, below its callers", name)
			continue
		}
		for _, importPath := range p.Imports {
			imported, isInternal := strings.CutPrefix(importPath, prefix)
			if isInternal && layerOf(imported) >= 0 && layerOf(imported) <= layerOf(name) {
				t.Errorf("%s imports %s, which is not in a layer below it", name, imported)
			}
		}
	}
}

func TestPurePackagesImportNoClient(t *testing.T) {
	all := packages(t)
	for _, name := range pure {
		p, exists := all[name]
		if !exists {
			t.Errorf("there is no package %s", name)
		}
		for _, library := range clients {
			if slices.ContainsFunc(p.Deps, func(dep string) bool { return within(dep, library) }) {
				t.Errorf("%s is pure, and imports %s, directly or through another package", name, library)
			}
		}
	}
}

func TestOnlyItsFrontEndKnowsWhatAGatewayIs(t *testing.T) {
	for name, p := range packages(t) {
		fromAPI := func(imported string) bool { return within(imported, "sigs.k8s.io/gateway-api") }
		if slices.ContainsFunc(p.Imports, fromAPI) && name != "provision/gateway" {
			t.Errorf("%s imports the Gateway API; ask provision/gateway for what it needs", name)
		}
	}
}

func TestOnlyItsFrontEndKnowsWhatAnIngressIs(t *testing.T) {
	for name, p := range packages(t) {
		if slices.Contains(p.Imports, "k8s.io/api/networking/v1") && !within(name, "provision/ingress") {
			t.Errorf("%s imports k8s.io/api/networking/v1; ask provision/ingress for what it needs", name)
		}
	}
}

// cloudWord finds a cloud in a name or a string. Comments may give a cloud as an example.
var cloudWord = regexp.MustCompile(`AWS|ARN|\baws\b|(?i:octavia|openstack|haproxy)`)

// mayNameACloud has the packages under binding that the check leaves out.
var mayNameACloud = []string{
	// These turn one cloud's own objects and annotations into bindings.
	"binding/source/tgb", "binding/source/service",
	// These read a node's provider ID and taints, and record a binding's role. That belongs behind the Backend.
	"binding/engine", "binding/resolve",
}

func TestBindingCodeNamesNoCloud(t *testing.T) {
	files := token.NewFileSet()
	check := func(node ast.Node) bool {
		var text string
		switch node := node.(type) {
		case *ast.Ident:
			text = node.Name
		case *ast.BasicLit:
			// A TargetGroupBinding is a source of bindings, and this is its API group.
			text = strings.ReplaceAll(node.Value, "elbv2.k8s.aws/", "")
		}
		if cloudWord.MatchString(text) {
			t.Errorf(
				"%s: %s names a cloud; ask the pool's cloud.Backend or its Traits",
				files.Position(node.Pos()),
				text,
			)
		}
		return true
	}
	for name, p := range packages(t) {
		if !within(name, "binding") || slices.Contains(mayNameACloud, name) {
			continue
		}
		for _, base := range p.GoFiles {
			file, err := parser.ParseFile(files, filepath.Join(p.Dir, base), nil, parser.SkipObjectResolution)
			if err != nil {
				t.Fatal(err)
			}
			ast.Inspect(file, check)
		}
	}
}
