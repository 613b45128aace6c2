// Package inspect answers the command line's questions from fresh reads of the cluster and the
// clouds. It needs no running controller, and leaves every decision to the engine's own packages.
// Only Release and the write probe of Check send anything but reads.
package inspect

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/internal/access"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/plural"
	"hawser.dev/hawser/internal/policy"
)

// Installation is a cluster, the way Hawser runs or would run there, and the clouds as the caller reaches them.
type Installation struct {
	// Client is uncached.
	Client client.Client
	Kube   kubernetes.Interface
	access.Install
	// Deployment is nil if none was found.
	Deployment *appsv1.Deployment
	Policy     *policy.Policy
	// LeavingTaints come from the configuration, as Policy does.
	LeavingTaints []string
	Clouds        cloud.Clouds
	// Firewalls returns the security groups, for the install in a namespace of the cluster with this ID.
	Firewalls func(cluster, namespace string) cloud.FirewallInspector
}

func (s *Installation) serves(feature access.Feature) bool {
	return slices.Contains(s.Features, feature)
}

// Level says how a Finding bears on the caller.
type Level string

// The levels.
const (
	OK      Level = "ok"
	Warning Level = "warning"
	Failure Level = "failure"
	// Unknown means that the caller could not find out.
	Unknown Level = "unknown"
)

// Finding is one thing worth saying. Fix is empty if there is nothing to do, or if Message has it.
type Finding struct {
	Level   Level  `json:"level"`
	Subject string `json:"subject"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
}

func finding(level Level, subject, format string, args ...any) Finding {
	return Finding{Level: level, Subject: subject, Message: fmt.Sprintf(format, args...)}
}

func (f Finding) withFix(format string, args ...any) Finding {
	f.Fix = fmt.Sprintf(format, args...)
	return f
}

// list reads a kind from each namespace, or from all if there are none. A kind without a CRD has no objects.
func list[T any, L interface {
	*T
	client.ObjectList
}](ctx context.Context, c client.Reader, namespaces []string, visit func(L)) error {
	if len(namespaces) == 0 {
		namespaces = []string{""}
	}
	for _, namespace := range namespaces {
		for next := ""; ; {
			page := L(new(T))
			err := c.List(ctx, page, client.InNamespace(namespace), client.Limit(500), client.Continue(next))
			if meta.IsNoMatchError(err) {
				return nil
			}
			if err != nil {
				return err
			}
			visit(page)
			next = page.GetContinue()
			if next == "" {
				break
			}
		}
	}
	return nil
}

// clockSkew is how far the caller's clock may be ahead of the leader's.
const clockSkew = 15 * time.Second

// leader says whether a replica holds the Lease.
func (s *Installation) leader(ctx context.Context) Finding {
	const subject = "controller"
	var lease coordinationv1.Lease
	err := s.Client.Get(ctx, client.ObjectKey{Namespace: s.Own, Name: access.LeaseName}, &lease)
	if client.IgnoreNotFound(err) != nil {
		return finding(Unknown, subject, "cannot read Hawser's Lease: %v", err)
	}
	holder := ptr.Deref(lease.Spec.HolderIdentity, "")
	duration := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	noLeader := finding(Failure, subject,
		"no replica holds the Lease in namespace %s, so pools do not follow the pods", s.Own)
	switch d := s.Deployment; {
	case holder != "" && lease.Spec.RenewTime != nil && time.Since(lease.Spec.RenewTime.Time) < duration+clockSkew:
		return finding(OK, subject, "%s leads in namespace %s", holder, s.Own)
	case !s.ReadOnly && !s.serves(access.LeaderElection):
		return finding(Unknown, subject, "without leader election there is no Lease to show that Hawser runs")
	case d == nil:
		return noLeader.withFix("install Hawser, or name its namespace with --hawser-namespace")
	case s.ReadOnly:
		return finding(Warning, subject, "Hawser runs with --dry-run, so it only logs").
			withFix("set the chart's dryRun to false once the plan is right")
	default:
		replicas := plural.OutOf(d.Status.AvailableReplicas, ptr.Deref(d.Spec.Replicas, 1), "replica")
		const fix = "%s available; see kubectl -n %s describe pods, and kubectl -n %[2]s logs deployment/%s"
		return noLeader.withFix(fix, replicas, d.Namespace, d.Name)
	}
}
