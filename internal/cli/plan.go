package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"hawser.dev/hawser/internal/inspect"
)

func newPlan() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Show what Hawser would register and deregister now",
		Long: "Run Hawser's engine on fresh reads, and show the calls that it would make. It writes nothing,\n" +
			"and works before Hawser is installed. It covers all namespaces unless --namespace is given.\n" +
			"It says what it did not look at, and fails if some binding or pool could not be planned.",
		Args: cobra.NoArgs,
	}
	s := newSession(cmd)
	s.addInstallFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		installation, err := s.open(cmd)
		if err != nil {
			return err
		}
		plan, err := installation.Plan(cmd.Context(), *s.kubectl.Namespace)
		if err != nil {
			return err
		}
		err = s.format.print(cmd, plan, func(out *screen) { printPlan(out, plan) })
		if err == nil && failures(plan.Findings) > 0 {
			return errors.New("the plan is not complete: see the failures in it")
		}
		return err
	}
	return cmd
}

var actionMarks = map[inspect.Action]tinted{
	inspect.Register:   {inspect.OK, "+ register"},
	inspect.Adopt:      {inspect.Warning, "= adopt"},
	inspect.Deregister: {inspect.Failure, "- deregister"},
	inspect.Hold:       {inspect.Warning, "! hold"},
}

func printPlan(out *screen, plan inspect.Plan) {
	totals := map[inspect.Action]int{}
	for _, p := range plan.Pools {
		out.paragraph("", out.pool(p.Pool))
		if len(p.Bindings) > 0 {
			out.paragraph("  ", "bound by "+strings.Join(p.Bindings, ", "))
		}
		var rows [][]tinted
		for _, c := range p.Changes {
			totals[c.Action]++
			pod, reason := "", string(c.Reason)
			if c.Pod != "" {
				pod = "pod/" + c.Pod
			}
			if c.Detail != "" {
				reason += " (" + c.Detail + ")"
			}
			if c.Later {
				reason += "; once the new targets are healthy"
			}
			row := cells(c.Target, string(c.Health), pod, reason)
			rows = append(rows, slices.Insert(row, 0, actionMarks[c.Action]))
		}
		new(table).print(out, "  ", rows)
		if p.Drained > 0 {
			out.paragraph("  ", inspect.TakenOut(p.Drains, p.Drained))
		}
		out.line("  %d unchanged, %d foreign and left alone\n", p.Unchanged, p.Foreign)
	}
	if len(plan.Rules) > 0 {
		out.line("Security group rules")
		for _, c := range plan.Rules {
			out.line("  %s %s", c.Action, c.Rule)
		}
		out.line("")
	}
	out.findings(plan.Findings)
	aboutBindings := func(f inspect.Finding) bool { return f.Level != inspect.Unknown }
	if len(plan.Pools) == 0 && !slices.ContainsFunc(plan.Findings, aboutBindings) {
		out.line("Nothing is bound in what was looked at.")
		return
	}
	out.line("Plan: %d to register, %d to adopt, %d to deregister.",
		totals[inspect.Register], totals[inspect.Adopt], totals[inspect.Deregister])
	if totals[inspect.Hold] > 0 {
		out.line("Held, though no longer wanted: %d.", totals[inspect.Hold])
	}
}
