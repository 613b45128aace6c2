package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/cloud/aws"
	"hawser.dev/hawser/internal/cloud/haproxy"
	"hawser.dev/hawser/internal/cloud/octavia"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/lenient"
)

// ErrNoCluster is what a reader gives that stands in for a cluster which is gone.
var ErrNoCluster = errors.New("--no-cluster leaves no Secret to read; " +
	"put the credentials into the configuration or the environment")

// Clouds returns every cloud whose pools Hawser can fill. A new cloud needs a line here.
// The Secrets that credentials name are read from the given namespace, which is Hawser's own.
func Clouds(cfg *config.Config, cluster client.Reader, namespace string, log *slog.Logger) cloud.Clouds {
	readSecret := func(ctx context.Context, name string) (map[string][]byte, error) {
		var secret corev1.Secret
		err := cluster.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &secret)
		return secret.Data, err
	}
	clusterID := func(ctx context.Context) (string, error) {
		var system corev1.Namespace
		err := cluster.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &system)
		if errors.Is(err, ErrNoCluster) {
			return "none", nil // Every server is then another cluster's.
		}
		return string(system.UID), err
	}
	clouds := cloud.Clouds{
		cloud.AWS:     aws.New(cfg, log),
		cloud.Octavia: &octavia.Connector{Config: cfg, Environ: os.Environ, ReadSecret: readSecret},
	}
	if len(cfg.HAProxy) > 0 {
		clouds[cloud.HAProxy] = haproxy.New(cfg, haproxy.Cluster{ID: clusterID, ReadSecret: readSecret}, log)
	}
	return clouds
}

// Firewalls takes what Clouds returned, and returns the way to the security groups, which only AWS has.
func Firewalls(clouds cloud.Clouds) func(cluster, namespace string) cloud.FirewallInspector {
	return clouds[cloud.AWS].(*aws.Cloud).Firewalls
}

// ParsePoolID reads a pool's ID as a user types it, and tells the cloud from its form.
func ParsePoolID(text string) (cloud.PoolID, error) {
	if id := strings.ToLower(lenient.Trim(text)); uuid.Validate(id) == nil {
		return cloud.PoolID{Cloud: cloud.Octavia, ID: id}, nil
	}
	if pool, err := cloud.ParseHAProxyBackend(text); err == nil {
		return cloud.PoolID{Cloud: cloud.HAProxy, ID: pool.Name + "/" + pool.Backend}, nil
	}
	arn, err := cloud.ParseGroupARN(text)
	if err != nil {
		return cloud.PoolID{}, fmt.Errorf(
			"%w; an Octavia pool's ID is a UUID, and an HAProxy's backend is NAME/BACKEND",
			err,
		)
	}
	return cloud.PoolID{Cloud: cloud.AWS, ID: arn.Text}, nil
}
