package kube

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/record/util"
	"k8s.io/client-go/tools/reference"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// eventTimeout bounds the write of one event.
const eventTimeout = time.Minute

// eventTurns bounds the events that are written at once. A request in flight takes many times an event's memory.
var eventTurns = make(chan struct{}, 4)

// OneOffRecorder writes each event once, and keeps nothing. It is for events that come by the thousand
// and do not repeat. client-go's recorder keeps each for six minutes, to fold its repeats into it:
// after a first start with 3,000 pools, that is a sixth of Hawser's heap.
type OneOffRecorder struct {
	Client client.Client
	// Controller and Instance say who reports.
	Controller, Instance string
	Log                  *slog.Logger
}

// Eventf implements events.EventRecorder, for objects that have a namespace. It does not block.
func (r OneOffRecorder) Eventf(regarding, _ runtime.Object, kind, reason, action, note string, args ...any) {
	object, err := reference.GetReference(r.Client.Scheme(), regarding)
	if err != nil {
		r.Log.Warn("cannot record an event", "reason", reason, "error", err)
		return
	}
	now := time.Now()
	event := &eventsv1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: object.Namespace, Name: util.GenerateEventName(object.Name, now.UnixNano()),
		},
		EventTime: metav1.NewMicroTime(now), ReportingController: r.Controller, ReportingInstance: r.Instance,
		Regarding: *object, Type: kind, Reason: reason, Action: action, Note: fmt.Sprintf(note, args...),
	}
	go func() {
		eventTurns <- struct{}{}
		defer func() { <-eventTurns }()
		ctx, cancel := context.WithTimeout(context.Background(), eventTimeout)
		defer cancel()
		if err := r.Client.Create(ctx, event); err != nil {
			r.Log.Warn("cannot record an event", "reason", reason, "object", object.Name, "error", err)
		}
	}()
}
