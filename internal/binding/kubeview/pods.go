package kubeview

import (
	"context"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"hawser.dev/hawser/internal/binding/resolve"
	"hawser.dev/hawser/internal/cloud"
)

// idleFor keeps a watch through the pauses of a rollout.
const idleFor = 30 * time.Second

func podOptions(q resolve.PodQuery, opts metav1.ListOptions) metav1.ListOptions {
	opts.LabelSelector = q.Selector
	if q.Name != "" {
		opts.FieldSelector = "metadata.name=" + q.Name
	}
	return opts
}

// podWatch follows the pods of one query for as long as some pool needs them.
type podWatch struct {
	// pods is nil until they have been listed.
	pods  map[string]resolve.Pod
	users map[cloud.PoolID]bool
	stop  context.CancelFunc
	idle  *time.Timer
}

func (v *View) watchPods(q resolve.PodQuery) *podWatch {
	ctx, cancel := context.WithCancel(v.ctx)
	w := &podWatch{users: map[cloud.PoolID]bool{}, stop: cancel}
	v.podWatches[q] = w
	w.idle = time.AfterFunc(idleFor, func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		if len(w.users) == 0 && v.podWatches[q] == w {
			w.stop()
			delete(v.podWatches, q)
		}
	})
	touch := func() {
		for user := range w.users {
			v.touchPool(user)
		}
	}
	f := follower[*corev1.Pod]{
		what: "Pods", log: v.Log,
		list: func(ctx context.Context) (string, error) {
			if err := v.Watched.AwaitReadable(ctx, q.Namespace); err != nil {
				return "", err
			}
			pods, version, err := v.Reader.pods(ctx, q)
			if err == nil {
				v.mu.Lock()
				defer v.mu.Unlock()
				w.pods = pods
				touch()
			}
			return version, err
		},
		watch: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			return v.Reader.Kube.CoreV1().Pods(q.Namespace).Watch(ctx, podOptions(q, opts))
		},
		event: func(obj *corev1.Pod, deleted bool) {
			pod := resolve.NewPod(obj)
			v.mu.Lock()
			defer v.mu.Unlock()
			if deleted {
				delete(w.pods, obj.Name)
			} else if reflect.DeepEqual(w.pods[obj.Name], pod) {
				return
			} else {
				w.pods[obj.Name] = pod
			}
			touch()
		},
	}
	v.running.Go(func() { f.run(ctx) })
	return w
}
