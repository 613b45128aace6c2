package state

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"hawser.dev/hawser/internal/provision/model"
	"hawser.dev/hawser/internal/provision/tofu"
)

func zip(t testing.TB, text []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	if _, err := w.Write(text); errors.Join(err, w.Close()) != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func fixture(t testing.TB) []byte {
	text, err := os.ReadFile("testdata/v1.json")
	if err != nil {
		t.Fatal(err)
	}
	return text
}

// The fixture is never edited: every later release has to read it, and lose nothing of it.
func TestFormat1StillOpens(t *testing.T) {
	record, err := decode(zip(t, fixture(t)))
	if err != nil {
		t.Fatal(err)
	}
	again, err := json.Marshal(record)
	var got, want any
	if err := errors.Join(err, json.Unmarshal(again, &got), json.Unmarshal(fixture(t), &want)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	// These are not stored, but name what is: a change would orphan every load balancer, or rebuild its policies.
	if got := fmt.Sprintln(
		record.OwnerTag(), model.Hash("shop", "ingress", "web"), record.Serving.Routes[1].Key(),
	); got != "hawser:cluster-uid:0123456789abcdef 6a0782e393bec448 9ae727433aacc045\n" {
		t.Errorf("the derived names are %s", got)
	}
}

func TestASecretOfEachFormatOpensWholeAndIsSavedInTheNewest(t *testing.T) {
	for version := 1; version <= Version; version++ {
		text, err := os.ReadFile(fmt.Sprintf("testdata/v%d.json", version))
		if err != nil {
			t.Fatal(err)
		}
		secret := &corev1.Secret{Data: map[string][]byte{versionKey: fmt.Append(nil, version), recordKey: zip(t, text)}}
		secret.Namespace, secret.Name = "hawser", SecretName("0123456789abcdef")
		api := fake.NewClientBuilder().WithObjects(secret).Build()
		store := Store{Reader: api, Writer: api, Namespace: "hawser", Cluster: "cluster-uid"}
		record, err := store.Load(t.Context(), "0123456789abcdef")
		if err != nil {
			t.Fatal(err)
		}
		again, err := json.Marshal(record)
		var got, want any
		err = errors.Join(
			err,
			json.Unmarshal(again, &got),
			json.Unmarshal(text, &want),
			store.Save(t.Context(), record),
		)
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Error(version, diff, err)
		}
		if saved := string(record.secret.Data[versionKey]); saved != fmt.Sprint(Version) {
			t.Errorf("format %d is saved as %s", version, saved)
		}
		// The names in a cloud follow from this.
		if version == 1 && record.CloudID() != record.ID {
			t.Errorf("an existing load balancer would be renamed after %s", record.CloudID())
		}
	}
}

func TestARestoredRecordIsOnlyItsKeepers(t *testing.T) {
	api := fake.NewClientBuilder().Build()
	store := Store{Reader: api, Writer: api, Namespace: "hawser"}
	record := &Record{Identity: model.Identity{ID: "a", Namespace: "b", Cluster: "old"}, Keeper: "new"}
	if err := store.Save(t.Context(), record); err != nil {
		t.Fatal(err)
	}
	for cluster, opens := range map[string]bool{"old": false, "new": true, "other": false} {
		store.Cluster = cluster
		_, err := store.Load(t.Context(), "a")
		if (err == nil) != opens || err != nil && !strings.Contains(err.Error(), "hawser state restore") {
			t.Errorf("in the cluster %s: %v", cluster, err)
		}
	}
}

func TestDamageIsNoticed(t *testing.T) {
	good := zip(t, fixture(t))
	flipped := bytes.Clone(good)
	flipped[len(flipped)-6] ^= 1
	for name, data := range map[string][]byte{
		"empty": nil, "cut short": good[:len(good)-4], "a wrong sum": flipped, "not a record": zip(t, []byte("{}")),
		"a newer OpenTofu state": zip(t, bytes.Replace(fixture(t), []byte(`"version": 4`), []byte(`"version": 5`), 1)),
		"no OpenTofu state":      zip(t, bytes.Replace(fixture(t), []byte(`"tofu":`), []byte(`"other":`), 1)),
	} {
		if _, err := decode(data); err == nil {
			t.Errorf("%s was read", name)
		}
	}
}

func TestNoApplyStartsPastTheSizeLimit(t *testing.T) {
	record := &Record{}
	for range 50_000 {
		record.Uploads = append(record.Uploads, rand.Text())
	}
	if err := record.CheckSize(); err == nil || !strings.Contains(err.Error(), "700 KiB") {
		t.Errorf("got %v", err)
	}
}

func TestBadOutputsAreRefusedWithoutBeingQuoted(t *testing.T) {
	for name, value := range map[string]string{
		"lb_ip": `"a secret"`, "lb_hostname": `"a secret"`, "pools": `["a secret"]`, "other": `"a secret"`,
	} {
		_, err := ReadOutputs(&tofu.State{Outputs: map[string]tofu.Output{name: {Value: []byte(value)}}}, "")
		if err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(fixture(f))
	f.Add([]byte(`{"id": "a", "namespace": "b", "tofu": {"version": 4, "resources": [{"instances": [null]}]}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		record, err := decode(zip(t, text))
		if err != nil {
			return
		}
		state, _ := record.State()
		state.IDs()
		state.Providers()
		data, err := record.encode()
		if _, again := decode(data); errors.Join(err, again) != nil {
			t.Fatalf("what was read cannot be stored and read again: %v, %v", err, again)
		}
	})
}
