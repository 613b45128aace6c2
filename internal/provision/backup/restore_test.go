package backup

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/ledger"
	"hawser.dev/hawser/internal/provision/state"
	"hawser.dev/hawser/internal/provision/tofu"
)

// These are the sample's.
const (
	id         = "0123456789abcdef"
	oldCluster = "cluster-uid"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// restoreInto prepares a restore of the sample into an empty cluster.
func restoreInto(t *testing.T, cluster types.UID) Restore {
	kinds := runtime.NewScheme()
	b, err := Decode(sample(t))
	must(t, errors.Join(err, clientgoscheme.AddToScheme(kinds), v1beta1.AddToScheme(kinds)))
	api := fake.NewClientBuilder().WithScheme(kinds).Build()
	return Restore{Backup: b, OldClusterIsGone: cluster != oldCluster, Stores: Stores{
		States:  state.Store{Reader: api, Writer: api, Namespace: b.Namespace, Cluster: string(cluster)},
		Ledgers: ledger.Store{Client: api, Namespace: b.Namespace, Cluster: cluster},
	}}
}

func (r Restore) run(t *testing.T) Step {
	t.Helper()
	steps, err := r.Plan(t.Context())
	must(t, err)
	must(t, r.Apply(t.Context(), steps[0]))
	return steps[0]
}

func TestOnlyAnotherClusterLosesTheOwnersAndTheHandListedTargets(t *testing.T) {
	for cluster, want := range map[types.UID]string{
		oldCluster: "owners 1, targets 2, Retain, CRD true", "new": "owners 0, targets 1, Deregister, CRD false",
	} {
		r := restoreInto(t, cluster)
		r.run(t)
		record, err := r.States.Load(t.Context(), id)
		books, listErr := r.Ledgers.All(t.Context())
		must(t, errors.Join(err, listErr))
		bound := books[0].Bindings[0]
		got := fmt.Sprintf("owners %d, targets %d, %s, CRD %t",
			len(record.Owners), len(books[0].Targets), bound.DeletionPolicy, bound.Definition != "")
		if got != want || !r.Ledgers.Ours(books[0]) {
			t.Errorf("in %s: got %s in the ledger %s, want %s", cluster, got, books[0].Name, want)
		}
		if record.Cluster != oldCluster || !record.Unclaimed || record.Definitions != nil {
			t.Errorf("in %s: got %+v", cluster, record)
		}
	}
}

func TestAPresentStateIsReplacedOnlyWhenItIsNamed(t *testing.T) {
	for want, edit := range map[string]func(*state.Record, *tofu.State){
		"keep":                  func(*state.Record, *tofu.State) {},
		"an older state":        func(_ *state.Record, s *tofu.State) { s.Serial -= 2 },
		"another load balancer": func(_ *state.Record, s *tofu.State) { s.Lineage = "other" },
		"another load":          func(r *state.Record, _ *tofu.State) { r.UID = "other" },
	} {
		r := restoreInto(t, oldCluster)
		present := *r.Backup.Records[0]
		built, err := present.State()
		must(t, err)
		edit(&present, built)
		must(t, errors.Join(present.SetState(built), r.States.Save(t.Context(), &present)))

		step := r.run(t)
		after, err := r.States.Load(t.Context(), id)
		must(t, err)
		if got := fmt.Sprint(
			step.Action,
			step.Refused,
		); !strings.Contains(got, want) ||
			after.Hash() != present.Hash() {
			t.Errorf("got %s, want %s and no change", got, want)
		}
		r.Overwrite = []string{id}
		if step := r.run(t); step.Action != Overwrite {
			t.Errorf("%s, with --overwrite: got %+v", want, step)
		}
	}
}

func TestAStateThatIsWrittenDuringTheRestoreStays(t *testing.T) {
	r := restoreInto(t, oldCluster)
	steps, err := r.Plan(t.Context())
	theirs := *r.Backup.Records[0]
	must(t, errors.Join(err, r.States.Save(t.Context(), &theirs)))
	if err := r.Apply(t.Context(), steps[0]); !errors.Is(err, tofu.ErrSuperseded) {
		t.Errorf("got %v", err)
	}
}

func TestSecretsAndLedgersThatWereCopiedHereAreTakenOver(t *testing.T) {
	r := restoreInto(t, "new")
	theirs := r.Ledgers
	theirs.Cluster = oldCluster
	_, err := theirs.Save(t.Context(), r.Backup.Ledgers[0])
	must(t, errors.Join(err, r.States.Save(t.Context(), r.Backup.Records[0])))

	taken, leftOut, err := r.Take(t.Context())
	must(t, errors.Join(append(leftOut, err)...))
	data, err := taken.Encode()
	must(t, err)
	r.Backup, err = Decode(data)
	must(t, err)

	step := r.run(t)
	_, err = r.States.Load(t.Context(), id)
	books, listErr := r.Ledgers.All(t.Context())
	must(t, errors.Join(err, listErr))
	if step.Action != TakeOver || len(books) != 1 || !r.Ledgers.Ours(books[0]) || len(books[0].Targets) != 1 {
		t.Errorf("got %q, with the ledgers %+v", step.Action, books)
	}
}
