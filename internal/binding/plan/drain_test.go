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
		place := Place{
			Namespace: "shop", Service: "web", Pod: string(r), Node: "node-" + string(r),
			Zone: "eu-west-" + zone, ZoneID: "euw1-az" + zone,
		}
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
	made := func(second int64, d Drain) Drain { d.Since = time.Unix(second, 0); return d }
	retired := edit("a", func(t *DrainTarget) { t.Wanted, t.Retired = false, true })
	forcing := func(second int64, pod string) Drain {
		return made(second, Drain{Name: "forced", Pods: []string{pod}, Force: true})
	}
	deadD := func(in *DrainInput) { alone(in); in.Present[letter('d')] = cloud.Member{State: cloud.Unhealthy} }
	zoned := func(in *DrainInput) { in.Zoned = true }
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
		{"a second Drain does not undo the first", []Drain{made(2, zone("eu-west-1")), made(1, zone("eu-west-2"))}, alone, "cd"},
		{"nor one of the same second", []Drain{made(1, zone("eu-west-1")), made(1, zone("eu-west-2"))},
			func(in *DrainInput) { alone(in); delete(in.Present, letter('c')) }, "cd"},
		{"nor one that is previewed", []Drain{zone("eu-west-1"), made(1, zone("eu-west-2"))}, alone, "cd"},
		{"nor a forced one", []Drain{made(1, zone("eu-west-1")), {Name: "f", Zones: []string{"eu-west-2"}, Force: true}},
			func(in *DrainInput) { clear(in.Present) }, "abcd"},
		{"nor one that leaves only a dead target", []Drain{made(1, zone("eu-west-1")), forcing(2, "shop/c")}, deadD, "abc"},
		{"an earlier forced one does not stand in for a dead zone",
			[]Drain{made(2, zone("eu-west-1")), forcing(1, "shop/c")}, deadD, "c"},
		{"taking what another keeps brings no other back", []Drain{{Name: "d", Keep: "1"}, forcing(1, "shop/a")},
			notOurs("abcd"), "abcd"},
		{"whichever that is", []Drain{{Name: "d", Keep: "1"}, forcing(1, "shop/b")}, notOurs("abcd"), "abcd"},
		{"a Service", []Drain{{Name: "d", Services: []string{"shop/web"}}}, nil, "abcd"},
		{"another namespace's Service", []Drain{{Name: "d", Services: []string{"blog/web"}}}, nil, ""},
		{"a node", []Drain{{Name: "d", Nodes: []string{"node-b"}}}, nil, "b"},
		{"pods, if they are in the zone too",
			[]Drain{{Name: "d", Pods: []string{"shop/a", "shop/c"}, Zones: []string{"eu-west-2"}}}, nil, "c"},
		{"with force, also where nothing else serves", []Drain{{Name: "d", Force: true}}, alone, "abcd"},
		{"only with force, what the floor holds", []Drain{all}, retired, "bcd"},
		{"with force, what the floor holds", []Drain{{Name: "d", Force: true}}, retired, "abcd"},
		{"not the last of a zone that stands alone", []Drain{zone("eu-west-1")}, zoned, ""},
		{"but one of its two", []Drain{{Name: "d", Pods: []string{"shop/a"}}}, zoned, "a"},
		{"a second Drain does not take the other", []Drain{made(1, Drain{Name: "d", Pods: []string{"shop/a"}}),
			made(2, zone("eu-west-1"))}, zoned, "a"},
		{"a zone in which the other side serves", []Drain{all}, func(in *DrainInput) {
			in.Zoned, in.Present[letter('x')] = true, cloud.Member{State: cloud.Healthy, Zone: "eu-west-2"}
		}, "cd"},
		{"a zone under a zonal shift", []Drain{zone("eu-west-1")}, func(in *DrainInput) {
			shifted := cloud.Member{State: cloud.Healthy, Shifted: true}
			in.Zoned, in.Present[letter('a')], in.Present[letter('b')] = true, shifted, shifted
		}, "ab"},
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
