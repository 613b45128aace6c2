package cli

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/internal/inspect"
)

const watchEvery = time.Second

// stateDeleted is shown by --watch for an object that has gone.
const stateDeleted inspect.State = "Deleted"

func newStatus() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "List the bindings and Ingresses with their targets",
		Long:  "List each binding and Ingress with the counts that Hawser last reported. It asks no cloud.",
		Args:  cobra.NoArgs,
	}
	s := newSession(cmd)
	all := cmd.Flags().BoolP("all-namespaces", "A", false, "List every namespace")
	watch := cmd.Flags().BoolP("watch", "w", false, "Go on, and print each row that changes. JSON is then one row a line")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		site, err := s.connect()
		if err != nil {
			return err
		}
		namespace := ""
		if !*all {
			if namespace, err = s.namespace(); err != nil {
				return err
			}
		}
		rows, err := inspect.Status(cmd.Context(), site.Client, namespace)
		if err != nil {
			return err
		}
		if len(rows) == 0 && s.format == formatText && *all {
			fmt.Fprintln(cmd.ErrOrStderr(), "There is no binding, and no Ingress of Hawser's.")
		} else if len(rows) == 0 && s.format == formatText {
			fmt.Fprintf(cmd.ErrOrStderr(), "Namespace %s has no binding, and no Ingress of Hawser's; -A lists all.\n", namespace)
		}
		view := &statusView{namespaces: *all}
		if *watch {
			return s.follow(cmd, site.Client, namespace, view, rows)
		}
		return s.format.print(cmd, map[string]any{"items": rows}, func(out *screen) { view.print(out, rows) })
	}
	return cmd
}

// follow asks again and again, so that a lost connection shows at once, where a watch would just go quiet.
func (s *session) follow(cmd *cobra.Command, c client.Reader, namespace string, view *statusView, rows []inspect.Row) error {
	out, lines := newScreen(cmd.OutOrStdout()), json.NewEncoder(cmd.OutOrStdout())
	key := func(r inspect.Row) string { return r.Kind + "/" + r.Namespace + "/" + r.Name }
	shown, trouble := map[string]inspect.Row{}, ""
	for {
		now := map[string]inspect.Row{}
		var changed []inspect.Row
		for _, row := range rows {
			if now[key(row)] = row; shown[key(row)] != row {
				changed = append(changed, row)
			}
		}
		for _, k := range slices.Sorted(maps.Keys(shown)) {
			if _, exists := now[k]; !exists {
				changed = append(changed, inspect.Row{Kind: shown[k].Kind, Namespace: shown[k].Namespace, Name: shown[k].Name, Condition: inspect.Condition{State: stateDeleted}})
			}
		}
		if shown = now; s.format == formatText {
			view.print(out, changed)
		}
		for i := 0; s.format == formatJSON && i < len(changed) && out.err == nil; i++ {
			out.err = lines.Encode(changed[i])
		}
		if out.err != nil {
			return out.err
		}

		select {
		case <-cmd.Context().Done():
			return nil
		case <-time.After(watchEvery):
		}
		if fresh, err := inspect.Status(cmd.Context(), c, namespace); err == nil {
			rows, trouble = fresh, ""
		} else if err.Error() != trouble && cmd.Context().Err() == nil {
			trouble = err.Error()
			warn(cmd, []string{trouble + "; trying again"})
		}
	}
}

type statusView struct {
	table
	namespaces, headed bool
}

func (v *statusView) print(out *screen, rows []inspect.Row) {
	var lines [][]tinted
	if !v.headed && len(rows) > 0 {
		v.headed = true
		lines = append(lines, cells("NAMESPACE", "NAME", "STATE", "WANTED", "REGISTERED", "HEALTHY", "DRAINING", "FOREIGN", "DETAIL"))
	}
	for _, r := range rows {
		name, detail := "targetbinding/"+r.Name, r.Pool
		if r.Kind == "Ingress" {
			name, detail = "ingress/"+r.Name, r.Address
		}
		if r.State != inspect.Ready && r.Reason != "" {
			detail = r.Reason + ": " + r.Message
		}
		n := r.Targets
		line := cells(r.Namespace, name, string(r.State), fmt.Sprint(n.Wanted), fmt.Sprint(n.Registered), fmt.Sprint(n.Healthy), fmt.Sprint(n.Draining), fmt.Sprint(n.Foreign), detail)
		if line[2].level = stateLevels[r.State]; n.Healthy < n.Wanted {
			line[5].level = inspect.Warning
		}
		lines = append(lines, line)
	}
	for i := 0; i < len(lines) && !v.namespaces; i++ {
		lines[i] = lines[i][1:]
	}
	v.table.print(out, "", lines)
}
