package kubeview

import (
	"context"
	"log/slog"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"

	"hawser.dev/hawser/api/v1beta1"
)

// FollowLedgers calls deleted with the name of each ledger that is deleted, until ctx ends. It keeps none of them.
func FollowLedgers(
	ctx context.Context,
	c metadata.Interface,
	namespace string,
	log *slog.Logger,
	deleted func(string),
) {
	ledgers := c.Resource(v1beta1.GroupVersion.WithResource("targetledgers")).Namespace(namespace)
	follower[*metav1.PartialObjectMetadata]{
		what: "TargetLedgers", log: log, watch: ledgers.Watch,
		list: func(ctx context.Context) (string, error) {
			// Only the version is needed. The engine's own scan finds what was deleted while there was no watch.
			list, err := ledgers.List(ctx, metav1.ListOptions{Limit: 1})
			if err != nil {
				return "", err
			}
			return list.ResourceVersion, nil
		},
		event: func(ledger *metav1.PartialObjectMetadata, gone bool) {
			if gone {
				deleted(ledger.Name)
			}
		},
	}.run(ctx)
}
