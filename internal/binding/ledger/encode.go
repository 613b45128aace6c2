package ledger

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/binding/resolve"
)

// Encode is the reverse of Decode.
func Encode(c Contents) (*v1beta1.TargetLedger, error) {
	l := &v1beta1.TargetLedger{
		ObjectMeta: metav1.ObjectMeta{
			Name: Name(c.Cluster, c.Pool), ResourceVersion: c.Version,
			Labels: map[string]string{poolLabel: hash(string(c.Pool.Cloud), c.Pool.ID)},
		},
		Spec: v1beta1.TargetLedgerSpec{
			FormatVersion: FormatVersion, Cluster: c.Cluster, Holding: c.Holding,
			Pool: v1beta1.LedgerPool{
				Cloud: string(c.Pool.Cloud), ID: c.Pool.ID, Instances: c.Info.Instances,
				Family: string(c.Info.Family), Network: c.Info.Network, Balancer: c.Info.Balancer,
				Protocol: string(c.Info.Protocol), Assumed: c.Info.Assumed, QUIC: c.Info.QUIC,
			},
		},
	}
	spec := &l.Spec
	for _, prefix := range c.Info.Ranges {
		spec.Pool.Ranges = append(spec.Pool.Ranges, prefix.String())
	}
	if !c.Info.CheckPortUnread {
		spec.Pool.CheckPort = &c.Info.CheckPort
	}
	if c.Contest() {
		spec.Contested = c.Contested.String()
	}
	position := make(map[plan.Key]int32, len(c.Bindings))
	for i, b := range c.Bindings {
		position[b.Key()] = int32(i)
		spec.Bindings = append(spec.Bindings, b.LedgerBinding)
		for _, rule := range b.Rules {
			spec.Rules = append(spec.Rules, v1beta1.LedgerRule{
				Binding: int32(i), Group: rule.Group, Protocol: rule.Protocol,
				FromPort: rule.FromPort, ToPort: rule.ToPort, Source: rule.Source, TargetPort: rule.TargetPort,
			})
		}
	}

	// One object has room for MaxTargets. Those that only count towards the floor get what is left.
	ours := 0
	for range c.Ours {
		ours++
	}
	room := resolve.MaxTargets - ours - len(c.Expected)
	spec.Targets = slices.Grow(spec.Targets, ours+len(c.Expected))
	var others []v1beta1.LedgerTarget
	for e := range c.ToStore {
		if !e.Phase.Ours() && !e.Pending() && e.Phase != plan.Evicting {
			if room--; room < 0 {
				continue
			}
		}
		t := encodeEntry(e, spec.Bindings, position)
		if len(t.Bindings) == 0 {
			others = append(others, t)
			continue
		}
		spec.Targets = append(spec.Targets, t)
		if !t.Departed {
			spec.Count++
		}
	}

	var err error
	if len(others) > 0 {
		spec.PackedOthers, err = pack(others)
	}
	if err == nil && len(spec.Targets) > packAbove {
		spec.PackedTargets, err = pack(spec.Targets)
		spec.Targets = nil
	}
	return l, err
}

// packers are kept, since each takes most of a megabyte, and every ledger of a shared pool needs one.
var packers = sync.Pool{New: func() any {
	writer, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // Only a level that does not exist is an error.
	return writer
}}

func pack(targets []v1beta1.LedgerTarget) ([]byte, error) {
	var packed bytes.Buffer
	writer := packers.Get().(*gzip.Writer)
	defer packers.Put(writer)
	writer.Reset(&packed)
	err := errors.Join(json.NewEncoder(writer).Encode(targets), writer.Close())
	return packed.Bytes(), err
}

func encodeEntry(e *plan.Entry, bindings []v1beta1.LedgerBinding, position map[plan.Key]int32) v1beta1.LedgerTarget {
	origin := e.Origin
	t := v1beta1.LedgerTarget{
		ID: e.ID, Port: e.Port, ServerID: e.ServerID.String(), Zone: e.Zone,
		Pod: origin.Pod, PodUID: string(origin.PodUID), Node: origin.Node, NodeUID: string(origin.NodeUID),
		Slice: origin.Slice, Mirrored: origin.Mirrored, NodePort: origin.NodePort,
		Pending: e.Pending(), Removed: e.Phase == plan.Removed && e.Pending(),
		Departed: e.Phase == plan.Removed && !e.Pending(),
		Adopted:  e.Adopted, Reused: e.Reused, Misplaced: e.Misplaced, Uncounted: e.Uncounted,
		Cause: string(e.Cause), Since: milliseconds(e.Since),
		TrustedFrom: milliseconds(e.Health.From), HandedOverAt: milliseconds(e.Health.HandedOverAt),
	}
	switch e.Phase {
	case plan.Evicting:
		t.Eviction = evictionBegun
	case plan.Evicted:
		t.Eviction = evictionDone
	default:
	}
	for _, stint := range e.Served {
		t.Served = append(t.Served, milliseconds(stint.From), milliseconds(stint.Until))
	}
	outdated := slices.ContainsFunc(e.Uses, func(use resolve.Use) bool {
		return use.Revision != bindings[position[use.Binding]].Revision
	})
	for _, use := range e.Uses {
		t.Bindings = append(t.Bindings, position[use.Binding])
		if outdated {
			t.Revisions = append(t.Revisions, use.Revision)
		}
	}
	if len(t.Bindings) == 0 {
		return t
	}
	if first := bindings[t.Bindings[0]]; origin.Namespace != first.Namespace || origin.Service != first.Service.Name {
		t.Via = origin.Namespace + "/" + origin.Service
	}
	return t
}

func milliseconds(m plan.Moment) int64 { return int64(m) / int64(time.Millisecond) }
