package provision

import (
	"context"
	"log/slog"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/kube"
	"hawser.dev/hawser/internal/provision/model"
)

const (
	maxProblems    = 20
	maxMessageSize = 2000
	// repeatAfter keeps a lasting problem visible, since the API server drops events after an hour.
	repeatAfter = 45 * time.Minute
)

// reporter tells a load balancer's owners, and the log, what happens to it.
type reporter struct {
	log    *slog.Logger
	writer client.Writer
	dryRun bool
	kind   source.Kind
	// audience returns the owners that hear about the load balancer as a whole.
	audience func() []Owner
	recorded *kube.EventDeduper
}

// problems gives each owner the first few of its own problems.
func (r *reporter) problems(ctx context.Context, owners []Owner, problems []model.Problem) {
	for _, owner := range owners {
		count := 0
		for _, p := range problems {
			if p.Owner == owner.Object.GetName() && count < maxProblems {
				r.warn(ctx, owner, p.Reason, p.Message)
				count++
			}
		}
	}
}

func (r *reporter) warn(ctx context.Context, owner Owner, reason, message string) {
	r.once(ctx, owner.Object, corev1.EventTypeWarning, reason, message)
}

func (r *reporter) warnAll(ctx context.Context, reason, message string) {
	r.onceToAll(ctx, corev1.EventTypeWarning, reason, message)
}

func (r *reporter) onceToAll(ctx context.Context, eventType, reason, message string) {
	audience := r.audience()
	if len(audience) == 0 {
		r.once(ctx, &metav1.ObjectMeta{}, eventType, reason, message) // It still goes into the log.
	}
	for _, owner := range audience {
		r.once(ctx, owner.Object, eventType, reason, message)
	}
}

// once reports something that lasts, and that every pass therefore meets again.
func (r *reporter) once(ctx context.Context, owner metav1.Object, eventType, reason, message string) {
	key := client.ObjectKey{Namespace: owner.GetNamespace(), Name: owner.GetName()}
	news := r.recorded.Add(key, string(owner.GetUID())+reason+message)
	if !news {
		return
	}
	level := slog.LevelInfo
	if eventType == corev1.EventTypeWarning {
		level = slog.LevelWarn
	}
	r.log.Log(ctx, level, message, strings.ToLower(r.kind.String()), owner.GetName(), "reason", reason)
	r.record(ctx, owner, eventType, reason, message)
}

// announce reports something that has just happened.
func (r *reporter) announce(ctx context.Context, reason, message string) {
	for _, owner := range r.audience() {
		r.record(ctx, owner.Object, corev1.EventTypeNormal, reason, message)
	}
}

// record writes the event itself. The recorders fold events of one reason into one, and drop the later messages.
func (r *reporter) record(ctx context.Context, owner metav1.Object, eventType, reason, message string) {
	namespace, name := owner.GetNamespace(), owner.GetName()
	if r.dryRun || name == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	about := corev1.ObjectReference{Namespace: namespace, Name: name, UID: owner.GetUID()}
	about.SetGroupVersionKind(r.kind.GVK())
	now := metav1.Now()
	err := r.writer.Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: namespace, GenerateName: name[:min(len(name), 50)] + "-"},
		InvolvedObject: about, Source: corev1.EventSource{Component: "hawser"},
		Type: eventType, Reason: reason, Message: kube.Clip(message, maxMessageSize),
		Count: 1, FirstTimestamp: now, LastTimestamp: now,
	})
	if err != nil {
		r.log.Debug("cannot record an event", "error", err)
	}
}
