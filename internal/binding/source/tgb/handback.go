package tgb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/binding/ledger"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/kube"
	"hawser.dev/hawser/internal/problem"
)

// theirCheckpoint is set once the other controller has finished a pass. While it matches, that one skips the next.
const theirCheckpoint = "elbv2.k8s.aws/checkpoint"

// HandBack gives bindings back to the other controller. Hawser serves each until that one does, no target or rule
// is removed, and a run that was interrupted can be repeated.
type HandBack struct {
	Client client.Client
	// Namespaces are those that Hawser watches, or none for all.
	Namespaces []string
	Clouds     cloud.Clouds
	Ledgers    ledger.Store
	// Firewalls returns the security groups, for the install in a namespace of the cluster with this ID.
	Firewalls func(cluster, namespace string) cloud.FirewallInspector
	// HawserStopped means that the command has to do Hawser's part as well.
	HawserStopped bool
	// Timeout bounds each wait.
	Timeout time.Duration
	// Say tells the user of progress.
	Say func(format string, args ...any)
}

// Run carries out a plan.
func (h HandBack) Run(ctx context.Context, returns []Return) error {
	returns = slices.DeleteFunc(slices.Clone(returns), func(r Return) bool { return r.Skip != "" })
	// The other controller's webhooks allow no change of these fields, so this comes before its start.
	if err := h.each(ctx, returns, h.fillIn); err != nil {
		return fmt.Errorf("%w\nIf the other controller's webhooks refuse this, "+
			"delete its webhook configurations, run this again, and restore them when it asks for the controller", err)
	}
	if err := h.awaitOtherController(ctx, returns); err != nil {
		return err
	}
	if err := h.each(ctx, returns, h.create); err != nil {
		return err
	}
	var errs []error
	returns = slices.DeleteFunc(returns, func(r Return) bool {
		err := h.each(ctx, []Return{r}, h.standDown)
		errs = append(errs, err)
		return err != nil
	})
	// The ledgers list the rules only for as long as the bindings are there.
	if err := h.returnRules(ctx, returns); err != nil {
		return errors.Join(append(errs, fmt.Errorf("handing back the security group rules: %w", err))...)
	}
	if h.HawserStopped {
		if err := h.closeLedgers(ctx, returns); err != nil {
			return errors.Join(append(errs, err)...)
		}
	}
	return errors.Join(append(errs, h.each(ctx, returns, h.release))...)
}

// each takes one step for every Return, whichever of them fail.
func (h HandBack) each(ctx context.Context, returns []Return, step func(context.Context, Return) error) error {
	var errs []error
	for _, r := range returns {
		if err := retry.RetryOnConflict(onConflict, func() error { return step(ctx, r) }); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", client.ObjectKeyFromObject(r.To), err))
		}
	}
	return errors.Join(errs...)
}

func (h HandBack) await(ctx context.Context, what string, done wait.ConditionWithContextFunc) error {
	if err := wait.PollUntilContextTimeout(ctx, pollEvery, h.Timeout, true, done); err != nil {
		return fmt.Errorf("waiting for %s: %w; run this again to go on", what, err)
	}
	return nil
}

// patiently makes a cloud call again after a passing fault.
func patiently(call func() error) error {
	passing := func(err error) bool { return !problem.Classify(err).Kind.NeedsPerson() }
	return retry.OnError(wait.Backoff{Steps: 6, Duration: 250 * time.Millisecond, Factor: 2}, passing, call)
}

func (h HandBack) fillIn(ctx context.Context, r Return) error {
	if r.To.UID == "" {
		return nil
	}
	t, err := read(ctx, h.Client, client.ObjectKeyFromObject(r.To))
	if err != nil {
		return err
	}
	if t.UID != r.To.UID || t.Generation != r.To.Generation {
		return errors.New("it changed after the plan was made; run this again")
	}
	return kube.Edit(ctx, h.Client, t, func() {
		t.Spec = r.To.Spec
		delete(t.Annotations, theirCheckpoint)
	})
}

// awaitOtherController keeps that one's lists of targets current until it starts, since it reads each only once.
func (h HandBack) awaitOtherController(ctx context.Context, returns []Return) error {
	rival, asked := &Rival{Reader: h.Client}, false
	return h.await(ctx, "the other controller to take its Lease", func(ctx context.Context) (bool, error) {
		if err := rival.Check(ctx); err != nil {
			return false, err
		}
		if rival.Active() != nil && asked {
			return true, nil
		}
		if err := h.writeRecords(ctx, returns, rival.Active() != nil); err != nil || rival.Active() != nil {
			return err == nil, err
		}
		if !asked {
			h.Say("Now restore the AWS Load Balancer Controller's webhook configurations, and start it. Waiting.")
			asked = true
		}
		time.Sleep(checkEvery)
		return false, nil
	})
}

// writeRecords tells the other controller which targets of each shared group are this cluster's to remove.
func (h HandBack) writeRecords(ctx context.Context, returns []Return, rivalRuns bool) error {
	ledgers, err := h.ownLedgers(ctx)
	if err != nil {
		return err
	}
	return h.each(ctx, returns, func(ctx context.Context, r Return) error {
		// Once it serves a binding, its own list is the current one.
		if r.From == nil || !r.To.Spec.MultiCluster || rivalRuns && r.To.UID != "" {
			return nil
		}
		record := &corev1.ConfigMap{}
		record.Namespace, record.Name = r.To.Namespace, r.To.recordKey().Name
		_, err := controllerutil.CreateOrUpdate(ctx, h.Client, record, func() error {
			record.Data = map[string]string{"targets": formatRecord(targetsOf(r, ledgers))}
			return nil
		})
		return err
	})
}

func (h HandBack) create(ctx context.Context, r Return) error {
	if r.To.UID != "" {
		return nil
	}
	return client.IgnoreAlreadyExists(h.Client.Create(ctx, r.To.DeepCopyObject().(client.Object)))
}

// standDown has Hawser write nothing more for a binding, and leave its targets when it is deleted.
func (h HandBack) standDown(ctx context.Context, r Return) error {
	if r.From == nil {
		return nil
	}
	// Hawser serves an imported binding until this is true. Rules stay its own until the other controller has its set.
	if r.imported() || r.To.networking() != nil {
		err := h.await(ctx, "the other controller to serve it", func(ctx context.Context) (bool, error) {
			t, err := read(ctx, h.Client, client.ObjectKeyFromObject(r.To))
			return t.Annotations[theirCheckpoint] != "", err
		})
		if err != nil {
			return err
		}
	}
	key := client.ObjectKeyFromObject(r.From)
	return client.IgnoreNotFound(h.await(ctx, "Hawser to suspend its binding", func(ctx context.Context) (bool, error) {
		b := &v1beta1.TargetBinding{}
		if err := h.Client.Get(ctx, key, b); err != nil {
			return false, err
		}
		if b.Spec.Suspend && b.Spec.DeletionPolicy == v1beta1.DeletionRetain {
			return h.HawserStopped || b.Status.ObservedGeneration == b.Generation, nil
		}
		// Hawser undoes this on a generated binding until it has seen the Lease.
		err := kube.Edit(ctx, h.Client, b, func() {
			b.Spec.Suspend = true
			b.Spec.DeletionPolicy = v1beta1.DeletionRetain
		})
		if apierrors.IsConflict(err) {
			return false, nil
		}
		return false, err
	}))
}

// release deletes Hawser's binding, and takes what Hawser wrote off the TargetGroupBinding.
func (h HandBack) release(ctx context.Context, r Return) error {
	if r.From != nil {
		if err := client.IgnoreNotFound(h.deleteBinding(ctx, r.From)); err != nil {
			return err
		}
	}
	t, err := read(ctx, h.Client, client.ObjectKeyFromObject(r.To))
	if err != nil || t.gone() {
		return err
	}
	if _, marked := t.Annotations[annotation.TakenOver]; marked {
		if err := kube.Edit(ctx, h.Client, t, func() { delete(t.Annotations, annotation.TakenOver) }); err != nil {
			return err
		}
	}
	// The other controller writes a condition only on a binding that is being deleted.
	before := t.copy()
	for _, kind := range []string{v1beta1.ConditionReady, v1beta1.ConditionStalled, ConditionNetworking} {
		meta.RemoveStatusCondition(&t.Status.Conditions, kind)
	}
	if err := h.Client.Status().Patch(ctx, t, client.MergeFrom(&before)); err != nil {
		return err
	}
	h.Say("handed back %s", client.ObjectKeyFromObject(t))
	return nil
}

func (h HandBack) deleteBinding(ctx context.Context, planned *v1beta1.TargetBinding) error {
	b, key := &v1beta1.TargetBinding{}, client.ObjectKeyFromObject(planned)
	if err := h.Client.Get(ctx, key, b); err != nil {
		return err
	}
	if b.Spec.DeletionPolicy != v1beta1.DeletionRetain {
		return errors.New("something undid deletionPolicy: Retain on its TargetBinding, which is therefore kept; " +
			"stop your deployment tool from applying it, and run this again")
	}
	if h.HawserStopped {
		err := kube.Edit(ctx, h.Client, b, func() { controllerutil.RemoveFinalizer(b, v1beta1.Finalizer) })
		if err != nil {
			return err
		}
	}
	unchanged := client.Preconditions{UID: &b.UID, ResourceVersion: &b.ResourceVersion}
	if err := h.Client.Delete(ctx, b, unchanged); err != nil {
		return err
	}
	return h.await(ctx, "Hawser to let go of its binding", func(ctx context.Context) (bool, error) {
		err := h.Client.Get(ctx, key, b)
		return apierrors.IsNotFound(err), client.IgnoreNotFound(err)
	})
}
