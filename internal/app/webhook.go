package app

import (
	"context"
	"crypto/tls"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	crwebhook "sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/binding/kubeview"
	"hawser.dev/hawser/internal/binding/source"
	"hawser.dev/hawser/internal/rollout"
	"hawser.dev/hawser/internal/rollout/webhook"
)

// matchConditionsSince is the first Kubernetes that has a webhook's matchConditions on by default.
var matchConditionsSince = version.MajorMinor(1, 28)

func (w *wiring) setupWebhook(ctx context.Context) error {
	if !w.servesWebhook() {
		return nil
	}
	info, err := w.kube.Discovery().ServerVersion()
	if err != nil {
		return fmt.Errorf("reading the server's version: %w", err)
	}
	serverVersion, err := version.ParseGeneric(info.GitVersion)
	if err != nil {
		return fmt.Errorf("reading the server's version: %w", err)
	}
	handler := &webhook.Handler{
		Cache:       w.mgr.GetCache(),
		Clouds:      w.clouds,
		Served:      func(namespace string, kind source.Kind) bool { return w.view.Barred(namespace, kind) == nil },
		NativeSleep: webhook.NativeSleep(serverVersion, w.mgr.GetCache()),
		Events:      w.events,
	}
	// A standby has no Sweeper to start this cache, and its first admission must not wait for it.
	if _, err := w.mgr.GetCache().GetInformer(ctx, &corev1.Pod{}, cache.BlockUntilSynced(false)); err != nil {
		return err
	}
	if err := w.setupBarrier(serverVersion, handler); err != nil {
		return err
	}

	// The engine has to know which bindings are protected, and that changes with a namespace's labels.
	scope := rollout.Scope{Reader: w.mgr.GetCache()}
	w.view.Protected = func(b *v1beta1.TargetBinding) bool { return scope.Covers(context.WithoutCancel(ctx), b.Namespace) }
	relabelled := func(namespace *metav1.PartialObjectMetadata, _ bool) { w.view.TouchAll(namespace.Name) }
	if _, err := kubeview.Handle(ctx, w.mgr.GetCache(), rollout.NewNamespace(), relabelled); err != nil {
		return err
	}

	options := crwebhook.Options{Host: w.WebhookHost, Port: w.WebhookPort, CertDir: w.WebhookCertDir}
	if w.WebhookCertDir == "" {
		certificates := &webhook.Certificates{
			Kube: w.kube, Namespace: w.Namespace, Configuration: w.WebhookConfiguration, Log: w.log,
		}
		options.TLSOpts = []func(*tls.Config){func(c *tls.Config) { c.GetCertificate = certificates.Get }}
		// Try to have a certificate before the probe says ready. If this fails, Start tries again and says why.
		_ = certificates.Refresh(ctx, time.Now())
		if err := w.mgr.Add(certificates); err != nil {
			return err
		}
	}
	server := crwebhook.NewServer(options)
	server.Register(webhook.Path, &crwebhook.Admission{Handler: handler})
	server.Register(webhook.RequiredPath, &crwebhook.Admission{Handler: admission.HandlerFunc(handler.HandleRequired)})
	server.Register(webhook.QUICPath, &crwebhook.Admission{Handler: admission.HandlerFunc(webhook.HandleQUIC)})
	return w.mgr.Add(server)
}

func (w *wiring) setupBarrier(server *version.Version, handler *webhook.Handler) error {
	if !server.AtLeast(matchConditionsSince) {
		w.log.Warn(
			"before Kubernetes 1.28, rollouts wait while Hawser is down only where hawser.dev/rollouts is required",
		)
		return nil
	}
	return w.mgr.Add(&webhook.Barrier{
		Kube: w.kube, Client: w.mgr.GetClient(), Namespace: w.Namespace, Configuration: w.WebhookConfiguration,
		Served: handler.Served, Log: w.log,
	})
}
