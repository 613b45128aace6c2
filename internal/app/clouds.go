package app

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/cloud/aws"
	"hawser.dev/hawser/internal/cloud/octavia"
	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/lenient"
)

// Clouds returns every cloud whose pools Hawser can fill. A new cloud needs a line here.
// The Secrets that credentials name are read from the given namespace, which is Hawser's own.
func Clouds(cfg *config.Config, secrets client.Reader, namespace string, log *slog.Logger) cloud.Clouds {
	readSecret := func(ctx context.Context, name string) (map[string][]byte, error) {
		var secret corev1.Secret
		err := secrets.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &secret)
		return secret.Data, err
	}
	return cloud.Clouds{
		cloud.AWS:     aws.New(cfg, log),
		cloud.Octavia: &octavia.Connector{Config: cfg, Environ: os.Environ, ReadSecret: readSecret},
	}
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
	arn, err := cloud.ParseGroupARN(text)
	if err != nil {
		return cloud.PoolID{}, fmt.Errorf("%w, and an Octavia pool's ID is a UUID", err)
	}
	return cloud.PoolID{Cloud: cloud.AWS, ID: arn.Text}, nil
}
