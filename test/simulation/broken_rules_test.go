//go:build soak

package simulation

// mutation breaks one rule of docs/how-it-works/why-a-target-leaves.md, or one guarantee.
type mutation struct {
	rule string
	// code is put into a file under internal/binding, before some text. In it, broken is true while this rule is.
	file, before, code string
	// caught is how the kind of violation has to begin.
	caught string
}

const kept, removed = "kept what must leave: ", "removed what must stay: "

// miscast breaks a rule by giving a fact the wrong cause.
func miscast(rule, condition, cause, caught string) mutation {
	code := "if broken && (" + condition + ") { return " + cause + " }"
	return mutation{rule, "resolve/cause.go", "switch f {", code, caught}
}

var mutations = []mutation{
	// Ended.
	{
		"an ended target leaves whatever is left", "plan/leave.go", "switch {\n\tcase t.Phase == Removed:",
		"if broken && cause == resolve.Ended { v.underFloorOf(o.binding) }", kept + "Ended",
	},
	miscast(
		"a terminating pod has ended",
		"f == EndpointTerminating || f == PodTerminating",
		"Unexplained",
		kept+"Ended",
	),
	miscast("a deleted pod has ended", "f == PodDeleted", "Unexplained", kept+"Ended"),
	miscast("a pod's former address has ended", "f == PodMoved", "Unexplained", kept+"Ended"),
	miscast("a deleted node has ended", "f == NodeDeleted", "Unexplained", kept+"Ended"),
	miscast("an address out of its slice has ended", "f == AddressRemoved", "Unexplained", kept+"Ended"),
	miscast("another Service's node port has ended", "f == NodePortTaken", "Unexplained", kept+"Ended"),

	// Withdrawn.
	{
		"a withdrawn target waits 10 s", "plan/leave.go", "switch {\n\tcase o.Fact == resolve.ServiceDeleted",
		"if broken { due = due.Add(-5 * time.Second) }", removed + "Withdrawn",
	},
	{
		"a withdrawn target waits no longer", "plan/leave.go", "switch {\n\tcase o.Fact == resolve.ServiceDeleted",
		"if broken { due = due.Add(20 * time.Second) }", kept + "Withdrawn",
	},
	miscast("a refused binding's targets make way", "f == BindingRefused", "Unexplained", kept),
	miscast("a deleted Service withdraws", "f == ServiceDeleted", "Unexplained", kept+"Withdrawn"),
	miscast("a deleted slice withdraws", "f == SliceDeleted", "Unexplained", kept+"Withdrawn"),
	miscast("a node port that is given up withdraws", "f == NodePortGivenUp", "Unexplained", kept+"Withdrawn"),

	// Retired.
	miscast("a failed probe retires", "f == ProbeFailed", "Unexplained", kept+"Retired"),
	miscast("a changed label retires", "f == LabelChanged", "Unexplained", kept+"Retired"),
	miscast("a taint retires", "f == NodeExcluded", "Unexplained", kept+"Retired"),
	{"a Drain retires", "plan/drained.go", "if t.awaitsZoning {", "if broken { v.keep(ForEvidence) }", "guarantee 8"},
	{
		"a retired target leaves only as far as the floor allows",
		"plan/leave.go",
		"switch {\n\tcase t.Phase == Removed:",
		"if broken && cause == resolve.Retired && v.through != nil && o.Writes == AllWrites { return }",
		"guarantee 5",
	},
	{
		"Exclusive retires foreign targets", "plan/exclusive.go", "return s.exclusive() && !slices",
		"if broken { return false }", kept + "Foreign",
	},
	{
		"Shared leaves them alone", "plan/binding.go", "b.bound, _ = s.old.Binding(b.key)",
		"if broken { in.Exclusive = true }", "guarantee 1",
	},
	{
		"Exclusive keeps the floor",
		"plan/exclusive.go",
		"for _, b := range s.bindings {\n\t\tif b.Role != Leaving && !b.refused() {",
		"if broken { return }",
		"guarantee 5",
	},
	{
		"a deleted Shared binding stops Exclusive for 10 s", "plan/binding.go", "// An edit asks for another try.",
		"if broken { b.lingers = false }", "guarantee 1",
	},
	{
		"a contest stops Exclusive", "plan/binding.go", "b.bound, _ = s.old.Binding(b.key)",
		"if broken { s.out.Record.Contested = cloud.Target{} }", "guarantee 1",
	},

	// Replaced.
	{
		"a replaced target waits for its successors", "plan/successors.go", "b.successors = next",
		"if broken { next.healthy = next.ready }", removed + "Replaced",
	},
	{
		"it waits for none that is not ready", "plan/successors.go", "b.successors = next",
		"if broken { next.ready += r.Coming }", kept + "Replaced",
	},
	{
		"with no successor it stays", "plan/successors.go", "b.successors = next",
		"if broken && next.ready == 0 { next.ready, next.healthy = 1, 1 }", removed + "Replaced",
	},
	{
		"it leaves only as far as the floor allows", "plan/leave.go", "v.switched = true",
		"if broken { v.floors = nil }", "guarantee 5",
	},
	{
		"with no floor it leaves at once", "plan/leave.go", "heir := o.binding",
		"if broken && o.minServing().Off() { v.keep(ForSuccessors) }", kept + "Replaced",
	},

	// Silent and Unexplained.
	{
		"a silent target stays while it is healthy", "plan/leave.go", "switch t.state {",
		"if broken && t.state == cloud.Healthy { return }", removed + "Silent",
	},
	{
		"it leaves once it is unhealthy", "plan/leave.go", "switch t.state {",
		"if broken && t.state == cloud.Unhealthy { v.keep(ForNode) }", kept + "Silent",
	},
	{
		"with no health check it stays for a minute", "plan/leave.go", "switch t.state {",
		"if broken && t.state == cloud.Unchecked { return }", removed + "Silent",
	},
	{
		"and no longer", "plan/leave.go", "switch t.state {",
		"if broken && t.state == cloud.Unchecked { v.keep(ForNode) }", kept + "Silent",
	},
	miscast("a missing address is no cause", "f == AddressMissing", "Retired", removed+"Unexplained"),
	miscast("a stalled binding is no cause", "f == BindingStalled", "Retired", removed+"Unexplained"),
	miscast("a missing endpoint is no cause", "f == EndpointMissing", "Retired", "guarantee 2"),
	{
		"a removal is confirmed by uncached reads", "plan/calls.go", "takingOver := ",
		"if broken { return true }", "guarantee 2",
	},

	// The floor.
	{
		"the floor is rounded down", "plan/floor.go", "digits, percent := ",
		"if broken { rounding = 99 }", kept + "Retired",
	},
	{
		"the floor follows minServing", "plan/floor.go", "if percent {",
		"if broken && n > 0 { n, percent = defaultPercent, true }", "guarantee 5",
	},
	{
		"with no health check it holds one target at most", "plan/floor.go", "if t.state == cloud.Unchecked {",
		"if broken { return floor }", kept + "Retired",
	},
	{
		"it holds only what serves", "plan/floor.go", "switch {\n\t\tcase len(v.floors) == 0 || !t.serves:",
		"if broken && !t.serves && len(v.floors) > 0 { v.keep(ForFloor) }", kept + "Retired",
	},
	{
		"a shifted target does not serve", "plan/step.go", "t.serves = member.Serves()",
		"if broken { member.Shifted = false }", "guarantee 5",
	},
	{
		"a held target does not raise the base", "plan/base.go", "switch {\n\t\tcase t.Phase == Unrecorded:",
		"if broken { counts = true }", kept,
	},
	{
		"a removed target stays in the base", "plan/after.go", "if c.Cause == resolve.Ended ||",
		"if broken { e.Served = nil }", "guarantee 5",
	},
	{
		"an ended target lowers the base", "plan/base.go", "retained := t.verdict != nil",
		"if broken { return false }", kept,
	},
	{
		"a restart does not lower the base", "plan/stored.go", "if e.Phase == Planned {",
		"if broken { e.Served = nil }", "guarantee 5",
	},
	{
		"time does not lower a floor that holds", "plan/base.go", "expired := func",
		"if broken { spared, sparedForTheLast = 0, 0 }", "guarantee 5",
	},

	// Several bindings, adopting, and taking back.
	{
		"the most cautious binding wins", "plan/leave.go", "s.takeOpinions(t, opinions)",
		"if broken { opinions = opinions[:1] }", removed,
	},
	{
		"adopting needs proof", "plan/want.go", "if proof == resolve.Own ||",
		"if broken { proof = resolve.Own }", "guarantee 1",
	},
	{
		"adopting needs proof", "resolve/slice.go", "if !in.selects() {\n\t\treturn s.Writer == Kubernetes",
		"if broken { return false }", "guarantee 1",
	},
	{
		"an adopted target outlasts its binding", "plan/leave.go", "cause := fact.Cause()",
		"if broken && !b.Spec.Suspended { b.RemovesAdopted = true }", removed + "LeftBehind",
	},
	{
		"but not a TargetGroupBinding", "plan/leave.go", "cause := fact.Cause()",
		"if broken { b.RemovesAdopted = false }", kept + "Withdrawn",
	},
	{
		"Retain keeps the targets", "plan/binding.go", "b.bound, _ = s.old.Binding(b.key)",
		"if broken { in.Spec.DeletionPolicy = v1beta1.DeletionDeregister }", removed + "Retained",
	},
	{
		"a target that is not wanted gains no weight", "plan/weights.go", "weights, carried := ",
		"if broken { clear(most) }", "an unwanted target gained weight",
	},

	// The other guarantees.
	{
		"the ledger is written before a registration", "plan/calls.go", "switch {\n\tcase c.Action == cloud.Register:",
		"if broken { return true }", kept,
	},
	{
		"no gate opens on earlier health", "engine/gates.go", "read, believed := ",
		"if broken { healthFrom = time.Time{} }", "guarantee 6",
	},
}
