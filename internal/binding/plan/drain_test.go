package plan

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"hawser.dev/hawser/internal/cloud"
)

// drainPool has a and b in zone 1, c and d in zone 2, and the foreign target x. All serve.
func drainPool() DrainInput {
	in := DrainInput{
		Targets: map[cloud.Target]DrainTarget{}, Present: newWorld(nil).are("abcdx", cloud.Healthy).pool.Members,
		Passing: func(cloud.Target) bool { return false },
	}
	for r, zone := range map[rune]string{'a': "1", 'b': "1", 'c': "2", 'd': "2"} {
		place := Place{Namespace: "shop", Zone: "eu-west-" + zone, ZoneID: "euw1-az" + zone}
		in.Targets[letter(r)] = DrainTarget{Places: []Place{place}, Wanted: true, Ours: true}
	}
	return in
}

func TestWhatADrainTakes(t *testing.T) {
	edit := func(letters string, change func(*DrainTarget)) func(*DrainInput) {
		return func(in *DrainInput) {
			for _, r := range letters {
				edited := in.Targets[letter(r)]
				change(&edited)
				in.Targets[letter(r)] = edited
			}
		}
	}
	alone := func(in *DrainInput) { in.Present[letter('x')] = cloud.Member{State: cloud.Unhealthy} }
	notOurs := func(letters string) func(*DrainInput) { return edit(letters, func(t *DrainTarget) { t.Ours = false }) }
	zone := func(name string) Drain { return Drain{Name: name, Zones: []string{name}} }
	all, half := Drain{Name: "all"}, Drain{Name: "half", Keep: "50%"}

	for _, c := range []struct {
		name   string
		drains []Drain
		change func(*DrainInput)
		takes  string
	}{
		{"everything", []Drain{all}, nil, "abcd"},
		{"a zone by its name", []Drain{zone("eu-west-1")}, nil, "ab"},
		{"a zone by its ID, as someone types it", []Drain{zone(" EUW1-az2")}, nil, "cd"},
		{"another namespace", []Drain{{Name: "d", Namespaces: []string{"blog"}}}, nil, ""},
		{"not what another namespace needs too", []Drain{{Name: "d", Namespaces: []string{"shop"}}},
			edit("a", func(t *DrainTarget) { t.Places = append(t.Places, Place{Namespace: "blog"}) }), "bcd"},
		{"keep prefers those in the pool", []Drain{half}, notOurs("ad"), "ad"},
		{"keep is rounded up", []Drain{{Name: "d", Keep: "1%"}}, notOurs("abd"), "abd"},
		{"keep may be a count", []Drain{{Name: "d", Keep: "3"}}, notOurs("b"), "b"},
		{"keep may be more than there are", []Drain{{Name: "d", Keep: "9"}}, nil, ""},
		{"a held target too", []Drain{all}, edit("a", func(t *DrainTarget) { t.Wanted = false }), "abcd"},
		{"no held target while some are kept", []Drain{half},
			edit("abc", func(t *DrainTarget) { t.Wanted = false }), ""},
		{"nothing where nothing else serves", []Drain{all}, alone, ""},
		{"a kept share is not the other side", []Drain{half}, alone, ""},
		{"another zone is the other side", []Drain{zone("eu-west-1")},
			alone, "ab"},
		{"two Drains do not count on each other", []Drain{zone("eu-west-1"), zone("eu-west-2")}, alone, ""},
		{"a Drain that keeps all is in no other's way", []Drain{{Name: "d", Keep: "100%"}, zone("eu-west-1")}, alone, "ab"},
		{"what is on its way out is not the other side", []Drain{all},
			func(in *DrainInput) { in.Passing = func(cloud.Target) bool { return true } }, ""},
		{"until the pool is read, nothing is let in", []Drain{all}, func(in *DrainInput) { in.Present = nil }, "abcd"},
	} {
		t.Run(c.name, func(t *testing.T) {
			in := drainPool()
			in.Drains = c.drains
			if c.change != nil {
				c.change(&in)
			}
			var got strings.Builder
			for _, taken := range slices.SortedFunc(maps.Keys(Divide(in).Taken), cloud.CompareTargets) {
				got.WriteString(taken.ID)
			}
			if got.String() != c.takes {
				t.Errorf("takes %q, want %q", got.String(), c.takes)
			}
		})
	}
}

func TestDrainedTargetsLeaveAsFarAsTheFloorAllows(t *testing.T) {
	w := serving(t, "abcd", "").are("x", cloud.Healthy).after(time.Minute)
	w.cluster.Drains = []Drain{{Name: "all"}}
	w.after(0).after(time.Hour).expect("dx", ForFloor)

	// They come back once nothing else serves.
	w.are("x", cloud.Unhealthy).after(0).expect("abcdx", "")
}
