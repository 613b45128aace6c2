package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"hawser.dev/hawser/internal/inspect"
)

const watchEvery = time.Second

func newStatus() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "List the bindings, Ingresses, Gateways and routes with their targets",
		Long: "List each binding, Ingress, Gateway, route and Drain as Hawser last reported it, and each Service or\n" +
			"TargetGroupBinding whose annotations cannot be read. It asks no cloud.",
		Args: cobra.NoArgs,
	}
	s := newSession(cmd)
	s.addNamespaceFlag(cmd)
	all := cmd.Flags().BoolP("all-namespaces", "A", false, "List every namespace")
	watch := cmd.Flags().BoolP("watch", "w", false,
		"Go on, and print each row that changes. JSON is then one row a line")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return s.status(cmd, *all, *watch) }
	return cmd
}

func (s *session) status(cmd *cobra.Command, allNamespaces, watch bool) error {
	installation, err := s.connect()
	if err != nil {
		return err
	}
	namespace, none := "", "There is no binding, and no Ingress or Gateway of Hawser's."
	if !allNamespaces {
		namespace, err = s.namespace()
		if err != nil {
			return err
		}
		none = fmt.Sprintf(
			"Namespace %s has no binding, and no Ingress or Gateway of Hawser's; -A lists all.",
			namespace,
		)
	}
	home := sync.OnceValue(func() string {
		found, _, _ := s.findHawser(cmd.Context(), installation.Client) // The rows are of use without it.
		return found
	})
	read := func() ([]inspect.Row, error) {
		rows, err := inspect.Status(cmd.Context(), installation.Client, namespace)
		inspect.AddBalancers(cmd.Context(), installation.Client, home, rows)
		remnants, _ := installation.RemnantRows(
			cmd.Context(),
			home(),
			namespace,
		) // A tenant may not read ledgers.
		unclaimed, _ := inspect.UnclaimedRows(
			cmd.Context(),
			installation.Client,
			home(),
			namespace,
			rows,
		) // Nor states.
		return slices.Concat(rows, remnants, unclaimed), err
	}
	rows, err := read()
	if err != nil {
		return err
	}
	if len(rows) == 0 && s.format != formatJSON {
		fmt.Fprintln(cmd.ErrOrStderr(), none)
	}
	view := &statusView{namespaces: allNamespaces}
	if watch {
		return s.follow(cmd, view, rows, read)
	}
	return s.format.print(cmd, map[string]any{"items": rows}, func(out *screen) { view.print(out, rows) })
}

// follow asks again and again, so that a lost connection shows at once, where a watch would just go quiet.
func (s *session) follow(
	cmd *cobra.Command, view *statusView, rows []inspect.Row, read func() ([]inspect.Row, error),
) error {
	out, lines := s.format.screen(cmd.OutOrStdout()), json.NewEncoder(cmd.OutOrStdout())
	var shown []inspect.Row
	lastError := ""
	for {
		changed := changedRows(shown, rows)
		shown = rows
		if s.format != formatJSON {
			view.print(out, changed)
		} else {
			for _, row := range changed {
				out.err = cmp.Or(out.err, lines.Encode(row))
			}
		}
		if out.err != nil {
			return out.err
		}

		select {
		case <-cmd.Context().Done():
			return nil
		case <-time.After(watchEvery):
		}
		fresh, err := read()
		if err == nil {
			rows, lastError = fresh, ""
		} else if err.Error() != lastError && cmd.Context().Err() == nil {
			lastError = err.Error()
			warn(cmd, []string{lastError + "; trying again"})
		}
	}
}

// changedRows returns the rows that are new or different, and then one for each object that has gone.
func changedRows(before, after []inspect.Row) (changed []inspect.Row) {
	key := func(r inspect.Row) string {
		name := r.Kind + "/" + r.Namespace + "/" + r.Name
		if r.Reason == inspect.ReasonTargetsRemain {
			return name + "/" + r.Pool // The binding may have a row for its present pool too.
		}
		return name
	}
	previous := map[string]inspect.Row{}
	for _, row := range before {
		previous[key(row)] = row
	}
	for _, row := range after {
		if !reflect.DeepEqual(previous[key(row)], row) {
			changed = append(changed, row)
		}
		delete(previous, key(row))
	}
	for _, k := range slices.Sorted(maps.Keys(previous)) {
		if state := previous[k].State; state == inspect.Moved || state == inspect.Unclaimed {
			continue // The binding has emptied its old pool, or the load balancer has an owner. Neither has gone.
		}
		gone := inspect.Row{Kind: previous[k].Kind, Namespace: previous[k].Namespace, Name: previous[k].Name}
		gone.State = inspect.Deleted
		changed = append(changed, gone)
	}
	return changed
}

// statusColumns are the columns of the table, in order.
var statusColumns = []string{
	"NAMESPACE", "NAME", "STATE", "WANTED", "REGISTERED", "HEALTHY", "DRAINING", "FOREIGN", "HELD", "DETAIL",
}

// expendable are the columns that a narrow terminal loses, in this order.
var expendable = []string{"FOREIGN", "DRAINING", "REGISTERED", "WANTED", "HEALTHY"}

type statusView struct {
	table
	namespaces bool
	// hidden is settled by the first rows, so that those of --watch fit under the same head.
	hidden map[string]bool
}

func (v *statusView) print(out *screen, rows []inspect.Row) {
	var lines [][]tinted
	for _, r := range rows {
		lines = append(lines, statusLine(out, r))
	}
	if v.hidden == nil && len(rows) > 0 {
		lines = slices.Insert(lines, 0, cells(statusColumns...))
		v.chooseColumns(out, lines)
	}
	v.table.print(out, "", v.visible(lines))
}

func (v *statusView) chooseColumns(out *screen, lines [][]tinted) {
	holds := func(line []tinted) bool {
		count := line[slices.Index(statusColumns, "HELD")].text
		return count != "" && count != "0"
	}
	v.hidden = map[string]bool{"NAMESPACE": !v.namespaces, "HELD": !out.wide && !slices.ContainsFunc(lines[1:], holds)}
	for _, column := range expendable {
		var trial table
		trial.measure(v.visible(lines))
		if out.width == 0 || trial.lastColumnAt()+length("DETAIL") <= out.width {
			return
		}
		v.hidden[column] = true
	}
}

func (v *statusView) visible(lines [][]tinted) [][]tinted {
	shown := make([][]tinted, len(lines))
	for row, line := range lines {
		for i, cell := range line {
			if !v.hidden[statusColumns[i]] {
				shown[row] = append(shown[row], cell)
			}
		}
	}
	return shown
}

// statusLine has a cell for each of statusColumns.
func statusLine(out *screen, r inspect.Row) []tinted {
	detail := cmp.Or(r.Address, r.Pool, strings.Join(r.Gateways, ", "))
	if r.Balancer != nil && r.Balancer.LastRun != nil {
		detail += ", last run " + r.Balancer.LastRun.At.Format(time.RFC3339)
	}
	if r.State != inspect.Ready && r.Reason != "" {
		detail = r.Reason + ": " + r.Message
	}
	n := r.Targets
	name := cells(r.Namespace, strings.ToLower(r.Kind)+"/"+r.Name)
	state := tinted{stateLevels[r.State], string(r.State)}
	switch {
	case r.Kind == inspect.KindDrain || r.State == inspect.Unclaimed:
		return slices.Concat(name, []tinted{state}, cells("", "", "", "", "", "", cmp.Or(detail, r.Message)))
	case n.Drained > 0:
		detail += " (" + inspect.TakenOut(r.Drains, n.Drained) + ")"
	case r.NothingElseServes:
		detail += " (Drain " + strings.Join(r.Drains, ", ") + " takes nothing, since nothing else serves)"
	case len(r.Drains) > 0:
		detail += " (Drain " + strings.Join(r.Drains, ", ") + " has taken nothing out)"
	}
	healthy := tinted{text: fmt.Sprint(n.Healthy)}
	if n.Healthy < n.Wanted {
		healthy.level = inspect.Warning
	}
	return slices.Concat(
		name, []tinted{state},
		cells(fmt.Sprint(n.Wanted), fmt.Sprint(n.Registered)),
		[]tinted{healthy},
		cells(fmt.Sprint(n.Draining), fmt.Sprint(n.Foreign), fmt.Sprint(n.Held), out.naming(r.Pool, detail)),
	)
}
