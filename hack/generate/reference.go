package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/cli"
	"hawser.dev/hawser/internal/metrics"
)

type page struct{ strings.Builder }

func newPage(title, intro string) *page {
	p := &page{}
	fmt.Fprintf(p, "<!-- %s -->\n\n# %s\n\n%s\n", notice, title, intro)
	return p
}

func (p *page) table(headings ...string) {
	p.WriteString("\n")
	p.row(headings...)
	p.WriteString(strings.Repeat("|---", len(headings)) + "|\n")
}

func (p *page) row(cells ...string) {
	for _, cell := range cells {
		p.WriteString("| " + strings.NewReplacer("|", `\|`, "\n", " ").Replace(cell) + " ")
	}
	p.WriteString("|\n")
}

func code(text string) string {
	if text == "" {
		return ""
	}
	return "`" + text + "`"
}

func flagsPage() error {
	p := newPage("Commands and flags", "[The command line](../guides/cli.md) has examples.")
	p.WriteString("\nSeveral commands share these flags.\n")
	p.flagTable(slices.Collect(maps.Values(sharedFlags())))
	for _, cmd := range cli.NewRoot().Commands() {
		p.command(cmd)
	}
	return write("docs/reference/flags.md", p.String())
}

// sharedFlags are those by which a command finds Hawser and prints. hawser plan has all of them, and no other.
func sharedFlags() map[string]*pflag.Flag {
	shared := map[string]*pflag.Flag{}
	plan, _, _ := cli.NewRoot().Find([]string{"plan"})
	plan.Flags().VisitAll(func(f *pflag.Flag) {
		if kubectlFlags().Lookup(f.Name) == nil {
			shared[f.Name] = f
		}
	})
	return shared
}

func kubectlFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("kubectl", pflag.ContinueOnError)
	genericclioptions.NewConfigFlags(true).AddFlags(flags)
	return flags
}

func (p *page) command(cmd *cobra.Command) {
	for _, child := range cmd.Commands() {
		p.command(child)
	}
	if !cmd.Runnable() || cmd.Hidden {
		return
	}
	about := cmd.Long
	if about == "" {
		about = cmd.Short + "."
	}
	fmt.Fprintf(p, "\n## %s\n\n```\n%s\n```\n\n%s\n", cmd.CommandPath(), cmd.UseLine(), about)
	// kubectl's flags are many, well known, and have defaults that depend on the machine.
	likeKubectl := cmd.Flags().Lookup("as-group") != nil
	var also []string
	if likeKubectl {
		also = append(also, "kubectl's flags")
	}
	var own []*pflag.Flag
	shared, kubectl := sharedFlags(), kubectlFlags()
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		switch {
		case f.Hidden || likeKubectl && kubectl.Lookup(f.Name) != nil:
		case shared[f.Name] != nil && shared[f.Name].Usage == f.Usage:
			also = append(also, code("--"+f.Name))
		default:
			own = append(own, f)
		}
	})
	if len(also) > 0 {
		fmt.Fprintf(p, "\nIt takes %s.\n", strings.Join(also, ", "))
	}
	p.flagTable(own)
}

func (p *page) flagTable(flags []*pflag.Flag) {
	if len(flags) == 0 {
		return
	}
	p.table("Flag", "Default", "Meaning")
	slices.SortFunc(flags, func(a, b *pflag.Flag) int { return strings.Compare(a.Name, b.Name) })
	for _, f := range flags {
		name, fallback := code("--"+f.Name), f.DefValue
		if f.Shorthand != "" {
			name = code("-"+f.Shorthand) + ", " + name
		}
		if fallback == "[]" || fallback == "false" {
			fallback = ""
		}
		p.row(name, code(fallback), f.Usage)
	}
}

func annotationsPage() error {
	p := newPage("Annotations and labels", "Each heading names the objects that carry the keys below it.\n\n"+
		"In the annotations of a Service or a TargetGroupBinding, a key's case, hyphens and underscores do not matter:\n"+
		"`hawser.dev/minserving` is read as `hawser.dev/min-serving`. "+
		"Any other unknown key of Hawser's gives a warning event.")
	var order []string
	groups := map[string][]annotation.Doc{}
	for _, doc := range annotation.Docs() {
		heading := doc.On + ": annotations"
		if doc.Label {
			heading = doc.On + ": labels"
		}
		if groups[heading] == nil {
			order = append(order, heading)
		}
		groups[heading] = append(groups[heading], doc)
	}
	for _, heading := range order {
		fmt.Fprintf(p, "\n## %s\n", heading)
		p.table("Key", "Value", "Default", "Meaning")
		for _, doc := range groups[heading] {
			p.row(code(doc.Key), doc.Values, doc.Default, doc.Help)
		}
	}
	return write("docs/reference/annotations.md", p.String())
}

func metricsPage() error {
	p := newPage(
		"Metrics",
		"Each replica serves these at `/metrics`, beside those of Go and controller-runtime. Only the leader's move.\n"+
			"[Monitoring](../guides/monitoring.md) has the dashboard and the alerts.",
	)
	p.table("Name", "Type", "Labels", "Meaning")
	for _, doc := range metrics.Docs() {
		p.row(code(doc.Name), doc.Type, code(strings.Join(doc.Labels, "`, `")), doc.Help)
	}
	return write("docs/reference/metrics.md", p.String())
}
