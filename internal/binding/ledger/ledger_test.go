package ledger

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
)

var web = cloud.PoolID{Cloud: cloud.AWS,
	ID: "arn:aws:elasticloadbalancing:eu-west-1:123456789012:targetgroup/web/0123456789abcdef"}

func sample(t testing.TB, name string) *v1beta1.TargetLedger {
	t.Helper()
	var l v1beta1.TargetLedger
	text, err := os.ReadFile("testdata/" + name)
	if err == nil {
		err = yaml.UnmarshalStrict(text, &l)
	}
	if err != nil {
		t.Fatal(err)
	}
	return &l
}

// The samples are what released versions stored. Add to them; never change them.
func TestStoredSamplesOpenWhole(t *testing.T) {
	for _, name := range []string{"format-1.yaml", "format-1-packed.yaml"} {
		b := Decode(sample(t, name))
		if b.Err != nil || !(Store{Cluster: b.Cluster}).Ours(b) || b.Pool != web {
			t.Fatalf("%s: %+v; its name should be %s", name, b, Name(b.Cluster, b.Pool))
		}
		web, api := plan.Key{Namespace: "shop", Name: "web"}, plan.Key{Namespace: "shop", Name: "api"}
		want := []plan.Entry{
			{
				Target: cloud.NewTarget("10.0.0.1", 8080),
				Notes:  plan.Notes{Phase: plan.Registered, Origin: resolve.Origin{Namespace: "shop", Pod: "web-1"}},
				// The binding web was switched, and this format does not say which targets are from before that.
				Uses: []resolve.Use{{Binding: api}, {Binding: web, Revision: "earlier"}},
			},
			{
				Target: cloud.NewTarget("172.16.0.2", 8080),
				Notes: plan.Notes{
					Phase:     plan.Removed,
					Zone:      "all",
					LateUntil: plan.Unknown,
					Origin:    resolve.Origin{Namespace: "shop"},
				},
				Uses: []resolve.Use{{Binding: api}},
			},
		}
		diff := cmp.Diff(want, b.Targets)
		if diff != "" || b.Bindings[0].RoleARN == "" || b.Bindings[0].DeletionPolicy != v1beta1.DeletionRetain ||
			b.Info.Network != "vpc-1" {
			t.Errorf("%s: %+v\n%s", name, b, diff)
		}
		if again, err := Encode(b); err != nil || !cmp.Equal(again.Labels, sample(t, name).Labels) {
			t.Errorf("%s: the label by which it is found is now %v (%v)", name, again.Labels, err)
		}
	}
}

func TestFormat2KeepsItsFloor(t *testing.T) {
	c := Decode(sample(t, "format-2.yaml"))
	peak := plan.At(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))
	inPeak := 0
	for _, e := range c.Targets {
		if cmp.Equal(e.Served, []plan.Stint{{From: peak, Until: peak}}) {
			inPeak++
		}
	}
	if c.Err != nil || !c.Holding || inPeak != 4 || c.Bindings[0].MinServing != "25%" {
		t.Fatalf("%+v", c)
	}
	held, departed := c.Targets[0], c.Targets[1]
	origin := resolve.Origin{Namespace: "shop", Service: "web", Pod: "web-1", PodUID: "0a1b2c3d", Node: "node-1"}
	if held.Phase != plan.Registered || held.Origin != origin || held.Uses[0].Revision != "old" ||
		held.Health.From != peak+plan.Moment(61*time.Second) || departed.Phase != plan.Removed {
		t.Errorf("%+v\n%+v", held, departed)
	}
}

func TestEachSampleSaysTheSameOnceStoredAgain(t *testing.T) {
	for _, name := range []string{"format-1.yaml", "format-1-packed.yaml", "format-2.yaml", "format-3.yaml"} {
		c := Decode(sample(t, name))
		l, err := Encode(c)
		if err != nil || c.Err != nil || l.Spec.FormatVersion != FormatVersion {
			t.Fatal(name, err, c.Err)
		}
		if again := Decode(l); !again.Equal(c.Record) {
			t.Errorf("%s: %v\n%s", name, again.Err, cmp.Diff(c.Targets, again.Targets))
		}
	}
}

func TestFormat3OpensWhole(t *testing.T) {
	stored := sample(t, "format-3.yaml")
	c := Decode(stored)
	var phases []plan.Phase
	for _, e := range c.Targets {
		phases = append(phases, e.Phase)
	}
	want := []plan.Phase{plan.Registered, plan.Unsure, plan.Removed, plan.Foreign, plan.Evicting, plan.Evicted}
	if !cmp.Equal(phases, want) || c.Contested != cloud.NewTarget("192.168.0.1", 80) || len(c.Info.Ranges) != 1 {
		t.Errorf("%+v", c)
	}
	again, err := Encode(c)
	// Another release of Go may compress the same text into other bytes.
	again.Spec.PackedOthers = stored.Spec.PackedOthers
	if diff := cmp.Diff(stored.Spec, again.Spec); diff != "" || err != nil {
		t.Errorf("%v\n%s", err, diff)
	}
}

func TestNewerAndDamagedLedgersAreRefused(t *testing.T) {
	for hint, spoil := range map[string]func(*v1beta1.TargetLedgerSpec){
		"upgrade Hawser":    func(s *v1beta1.TargetLedgerSpec) { s.FormatVersion = FormatVersion + 1 },
		"no format version": func(s *v1beta1.TargetLedgerSpec) { s.FormatVersion = 0 },
		"counts 2":          func(s *v1beta1.TargetLedgerSpec) { s.Targets = s.Targets[:1] },
		"not listed":        func(s *v1beta1.TargetLedgerSpec) { s.Bindings = s.Bindings[:1] },
		"at port 0":         func(s *v1beta1.TargetLedgerSpec) { s.Targets[0].Port = 0 },
		`binding "web"`:     func(s *v1beta1.TargetLedgerSpec) { s.Bindings[0].DeletionPolicy = "retain" },
		"gzip":              func(s *v1beta1.TargetLedgerSpec) { s.PackedTargets = []byte("not gzip at all") },
	} {
		l := sample(t, "format-1.yaml")
		spoil(&l.Spec)
		if b := Decode(l); b.Err == nil || !strings.Contains(b.Err.Message, hint) || len(b.Targets) > 0 {
			t.Errorf("want %q, got %+v", hint, b.Err)
		}
	}
}

func TestTheLargestLedgerFitsOneObject(t *testing.T) {
	b := Decode(sample(t, "format-1.yaml"))
	b.Targets = nil
	uses := []resolve.Use{{Binding: b.Bindings[0].Key(), Revision: b.Bindings[0].Revision}}
	// There are twice as many as fit, and the second half only counts towards the floor.
	for i := range 2 * resolve.MaxTargets {
		var bits [8]byte
		_, _ = rand.Read(bits[:])
		id := fmt.Sprintf("2001:db8:1:2:%x:%x:%x:%x", bits[:2], bits[2:4], bits[4:6], bits[6:])
		// The targets came in a hundred calls.
		at := plan.At(
			time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(bits[0]%100) * 12345 * time.Millisecond),
		)
		e := plan.Entry{Target: cloud.NewTarget(id, 8080), Uses: uses, Served: []plan.Stint{{From: at}}}
		e.Phase, e.Zone, e.Health.From = plan.Registered, "eu-west-1a", at
		e.Origin = resolve.Origin{
			Namespace: b.Bindings[0].Namespace, Pod: "a-long-name-of-a-deployment-" + rand.Text(),
			PodUID: resolve.ShortUID(fmt.Sprintf("%x", rand.Text()[:4])),
		}
		if i >= resolve.MaxTargets {
			e.Phase = plan.Removed
		}
		b.Targets = append(b.Targets, e)
	}
	l, err := Encode(b)
	if err != nil {
		t.Fatal(err)
	}
	const etcdLimit = 1536 << 10
	if text, _ := json.Marshal(l); len(text) > etcdLimit*9/10 {
		t.Errorf("it takes %d bytes", len(text))
	}
	again := Decode(l)
	diff := cmp.Diff(b.Targets[0], again.Entry(b.Targets[0].Target))
	if diff != "" || len(again.Targets) != resolve.MaxTargets {
		t.Error(len(again.Targets), diff)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(sample(f, "format-1-packed.yaml").Spec.PackedTargets, web.ID)
	f.Add([]byte{0x1f, 0x8b}, "-/-")
	bindings := sample(f, "format-1.yaml").Spec.Bindings
	f.Fuzz(func(t *testing.T, packed []byte, id string) {
		b := Decode(&v1beta1.TargetLedger{Spec: v1beta1.TargetLedgerSpec{FormatVersion: 1, Count: 2,
			PackedTargets: packed, Bindings: bindings}})
		if (b.Err == nil) != (len(b.Targets) > 0) {
			t.Errorf("%d targets with the error %v", len(b.Targets), b.Err)
		}
		if name := Name("cluster", cloud.PoolID{Cloud: cloud.AWS, ID: id}); len(validation.IsDNS1123Label(name)) > 0 {
			t.Errorf("%q is no valid name", name)
		}
	})
}
