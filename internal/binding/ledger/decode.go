package ledger

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/plan"
	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/plural"
	"hawser.dev/hawser/internal/problem"
)

// Decode reads a ledger of any released format.
func Decode(l *v1beta1.TargetLedger) Contents {
	pool := l.Spec.Pool
	c := Contents{
		Name: l.Name, Version: l.ResourceVersion, Cluster: l.Spec.Cluster,
		Pool: cloud.PoolID{Cloud: cloud.Name(pool.Cloud), ID: pool.ID},
		Info: cloud.Info{
			Instances: pool.Instances, Family: cloud.Family(pool.Family), Network: pool.Network,
			Balancer: pool.Balancer, Protocol: corev1.Protocol(pool.Protocol), Assumed: pool.Assumed, QUIC: pool.QUIC,
			CheckPort: ptr.Deref(pool.CheckPort, 0), CheckPortUnread: pool.CheckPort == nil,
		},
	}
	if l.Spec.FormatVersion > FormatVersion {
		c.Err = problem.Errorf(problem.Invalid, ReasonUnreadable,
			"TargetLedger %s has format version %d, and this Hawser reads up to %d; upgrade Hawser",
			l.Name, l.Spec.FormatVersion, FormatVersion)
		return c
	}
	record, err := decodeRecord(l.Spec)
	for _, text := range pool.Ranges {
		prefix, bad := netip.ParsePrefix(text)
		c.Info.Ranges, err = append(c.Info.Ranges, prefix), errors.Join(err, bad)
	}
	if err != nil {
		c.Err = problem.Errorf(problem.Invalid, ReasonUnreadable,
			"TargetLedger %s is damaged (%v); restore it from a backup, or delete it, "+
				"and Hawser adopts the wanted targets again", l.Name, err)
		return c
	}
	c.Record = record
	return c
}

func decodeRecord(spec v1beta1.TargetLedgerSpec) (r plan.Record, err error) {
	others, err := unpack(spec.PackedOthers)
	if err == nil && len(spec.PackedTargets) > 0 {
		spec.Targets, err = unpack(spec.PackedTargets)
	}
	if err == nil {
		err = check(spec, others)
	}
	if err == nil && spec.Contested != "" {
		r.Contested, err = cloud.ParseTarget(spec.Contested)
	}
	if err != nil {
		return r, err
	}
	if spec.FormatVersion < FormatVersion {
		spec, others = migrate(spec)
	}

	r.Holding = spec.Holding
	for _, b := range spec.Bindings {
		r.Bindings = append(r.Bindings, plan.Bound{LedgerBinding: b})
	}
	for _, rule := range spec.Rules {
		b := &r.Bindings[rule.Binding]
		use := cloud.RuleUse{TargetPort: rule.TargetPort}
		use.Group, use.Protocol, use.Source = rule.Group, rule.Protocol, rule.Source
		use.FromPort, use.ToPort = rule.FromPort, rule.ToPort
		b.Rules = append(b.Rules, use)
	}
	r.Targets = slices.Grow(r.Targets, len(spec.Targets)+len(others))
	for _, t := range slices.Concat(spec.Targets, others) {
		r.Targets = append(r.Targets, decodeEntry(t, r.Bindings))
	}
	slices.SortStableFunc(r.Targets, func(a, b plan.Entry) int { return cloud.CompareTargets(a.Target, b.Target) })
	r.Targets = slices.CompactFunc(r.Targets, func(a, b plan.Entry) bool { return a.Target == b.Target })
	slices.SortStableFunc(r.Bindings, func(a, b plan.Bound) int { return plan.CompareKeys(a.Key(), b.Key()) })
	r.Bindings = slices.CompactFunc(r.Bindings, func(a, b plan.Bound) bool { return a.Key() == b.Key() })
	return r, nil
}

func unpack(packed []byte) (targets []v1beta1.LedgerTarget, err error) {
	if len(packed) == 0 {
		return nil, nil
	}
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(io.LimitReader(reader, maxUnpacked))
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(text, &targets)
	return targets, err
}

// check finds what a hand's edit or a bad restore may have done.
func check(spec v1beta1.TargetLedgerSpec, others []v1beta1.LedgerTarget) error {
	if spec.FormatVersion < 1 {
		return errors.New("it has no format version")
	}
	ours := 0
	for i, t := range slices.Concat(spec.Targets, others) {
		own := i < len(spec.Targets)
		if own && !t.Departed {
			ours++
		}
		revised := len(t.Revisions) == 0 || len(t.Revisions) == len(t.Bindings)
		if t.ID == "" || t.Port < 1 || t.Port > cloud.MaxPort || own != (len(t.Bindings) > 0) || !revised ||
			len(t.Served)%2 != 0 {
			return fmt.Errorf("target %q at port %d is incomplete", t.ID, t.Port)
		}
		if _, err := cloud.ParseServerID(t.ServerID); err != nil {
			return err
		}
		if slices.ContainsFunc(t.Bindings, func(at int32) bool { return at < 0 || int(at) >= len(spec.Bindings) }) {
			return fmt.Errorf("target %s names a binding that is not listed", t.ID)
		}
	}
	if ours != int(spec.Count) {
		return fmt.Errorf("it counts %s and lists %d", plural.Count(spec.Count, "target"), ours)
	}
	for _, b := range spec.Bindings {
		if b.Name == "" ||
			b.DeletionPolicy != v1beta1.DeletionDeregister && b.DeletionPolicy != v1beta1.DeletionRetain {
			return fmt.Errorf("binding %q is incomplete", b.Name)
		}
	}
	for _, r := range spec.Rules {
		if r.Group == "" || r.Source == "" || r.Binding < 0 || int(r.Binding) >= len(spec.Bindings) {
			return fmt.Errorf("the rule for %q in %q is incomplete", r.Source, r.Group)
		}
	}
	if spec.Peak != nil && (spec.Peak.Unlisted < 0 || spec.Peak.Unlisted > 2*resolve.MaxTargets) {
		return fmt.Errorf("its peak has %s", plural.Count(spec.Peak.Unlisted, "other target"))
	}
	return nil
}

func decodeEntry(t v1beta1.LedgerTarget, bindings []plan.Bound) plan.Entry {
	e := plan.Entry{Target: cloud.NewTarget(t.ID, t.Port), Notes: plan.Notes{
		Phase: phaseOf(t), Adopted: t.Adopted, Reused: t.Reused, Misplaced: t.Misplaced, Uncounted: t.Uncounted,
		Zone: t.Zone, Cause: resolve.Cause(t.Cause), Since: moment(t.Since),
		Health: plan.HealthTrust{From: moment(t.TrustedFrom), HandedOverAt: moment(t.HandedOverAt)},
		Origin: resolve.Origin{
			Pod: t.Pod, PodUID: resolve.ShortUID(t.PodUID), Node: t.Node, NodeUID: resolve.ShortUID(t.NodeUID),
			Slice: t.Slice, Mirrored: t.Mirrored, NodePort: t.NodePort,
		},
	}}
	e.ServerID, _ = cloud.ParseServerID(t.ServerID) // check has seen it.
	if t.Pending || t.Removed {
		e.LateUntil = plan.Unknown
	}
	for stint := range slices.Chunk(t.Served, 2) {
		e.Served = append(e.Served, plan.Stint{From: moment(stint[0]), Until: moment(stint[1])})
	}
	for i, at := range t.Bindings {
		use := resolve.Use{Binding: bindings[at].Key(), Revision: bindings[at].Revision}
		if len(t.Revisions) > 0 {
			use.Revision = t.Revisions[i]
		}
		e.Uses = append(e.Uses, use)
	}
	slices.SortFunc(e.Uses, func(a, b resolve.Use) int { return plan.CompareKeys(a.Binding, b.Binding) })
	if t.Via != "" {
		e.Origin.Namespace, e.Origin.Service, _ = strings.Cut(t.Via, "/")
	} else if len(t.Bindings) > 0 {
		first := bindings[t.Bindings[0]]
		e.Origin.Namespace, e.Origin.Service = first.Namespace, first.Service.Name
	}
	return e
}

func phaseOf(t v1beta1.LedgerTarget) plan.Phase {
	switch {
	case t.Eviction == evictionBegun:
		return plan.Evicting
	case t.Eviction == evictionDone:
		return plan.Evicted
	case len(t.Bindings) == 0:
		return plan.Foreign
	case t.Removed || t.Departed:
		return plan.Removed
	case t.Pending:
		return plan.Unsure
	}
	return plan.Registered
}

func moment(milliseconds int64) plan.Moment {
	return plan.Moment(milliseconds * int64(time.Millisecond))
}
