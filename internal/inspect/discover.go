package inspect

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/access"
	"hawser.dev/hawser/internal/config"
)

// chartNamespace is where the manual installs Hawser.
const chartNamespace = "hawser-system"

var chartLabels = client.MatchingLabels{"app.kubernetes.io/name": "hawser"}

// FindNamespace returns the namespace in which Hawser is installed, or "" if nothing in the cluster shows one.
//
// The namespace is trusted if a ClusterRoleBinding names it, since only an administrator can write one. Any other sign
// may be a tenant's work, and the configuration found there could send the caller's cloud credentials to any address.
func FindNamespace(ctx context.Context, c client.Reader) (namespace string, trusted bool, err error) {
	var grants rbacv1.ClusterRoleBindingList
	err = c.List(ctx, &grants, chartLabels)
	if apierrors.IsForbidden(err) {
		return chartNamespace, false, nil
	}
	if err != nil {
		return "", false, fmt.Errorf("reaching the Kubernetes API server: %w", err)
	}
	found := map[string]bool{}
	for _, grant := range grants.Items {
		for _, subject := range grant.Subjects {
			found[subject.Namespace] = true
		}
	}
	delete(found, "") // Users and groups have no namespace.
	trusted = len(found) > 0
	if !trusted {
		// Hawser is uninstalled, or runs outside the cluster.
		var ledgers v1beta1.TargetLedgerList
		_ = c.List(ctx, &ledgers) // If this matters, reading the ledgers fails again and says so.
		for _, ledger := range ledgers.Items {
			found[ledger.Namespace] = true
		}
	}
	namespaces := slices.Sorted(maps.Keys(found))
	if len(namespaces) > 1 {
		return "", false, fmt.Errorf("there is a Hawser in each of %s; choose one with --hawser-namespace",
			strings.Join(namespaces, ", "))
	}
	if len(namespaces) == 1 {
		return namespaces[0], trusted, nil
	}
	lease := client.ObjectKey{Namespace: chartNamespace, Name: access.LeaseName}
	if err := c.Get(ctx, lease, &coordinationv1.Lease{}); err == nil {
		return chartNamespace, false, nil
	}
	return "", false, nil
}

// FindDeployment returns Hawser's Deployment in a namespace, or nil if the caller can see none.
func FindDeployment(ctx context.Context, c client.Reader, namespace string) (*appsv1.Deployment, error) {
	var found appsv1.DeploymentList
	err := c.List(ctx, &found, client.InNamespace(namespace), chartLabels)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("looking for Hawser's Deployment: %w", err)
	}
	if len(found.Items) == 0 {
		return nil, nil
	}
	return &found.Items[0], nil
}

// Container returns the container of the Deployment that runs Hawser.
func (s *Installation) Container() corev1.Container {
	containers := s.Deployment.Spec.Template.Spec.Containers
	at := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == "hawser" })
	return containers[max(at, 0)]
}

// MountedConfig reads the Secret or ConfigMap that the Deployment mounts as the given file's folder.
func (s *Installation) MountedConfig(ctx context.Context, file string) (*config.Config, error) {
	for _, mount := range s.Container().VolumeMounts {
		for _, volume := range s.Deployment.Spec.Template.Spec.Volumes {
			if volume.Name != mount.Name || path.Clean(mount.MountPath) != path.Dir(file) {
				continue
			}
			text, found, err := s.readVolume(ctx, volume, path.Base(file))
			if err != nil {
				return nil, err
			}
			if found {
				cfg, _, err := config.Parse([]byte(text))
				return cfg, err
			}
		}
	}
	return nil, fmt.Errorf("no Secret or ConfigMap of Deployment %s holds %s", s.Deployment.Name, file)
}

func (s *Installation) readVolume(
	ctx context.Context,
	volume corev1.Volume,
	name string,
) (text string, found bool, err error) {
	var secret corev1.Secret
	var configMap corev1.ConfigMap
	namespace := s.Deployment.Namespace
	switch {
	case volume.Secret != nil:
		err = s.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: volume.Secret.SecretName}, &secret)
	case volume.ConfigMap != nil:
		err = s.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: volume.ConfigMap.Name}, &configMap)
	}
	if data, found := secret.Data[name]; found {
		return string(data), true, err
	}
	text, found = configMap.Data[name]
	return text, found, err
}
