package state

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
	"hawser.dev/hawser/internal/provision/tofu"
)

const (
	namespaceLabel = annotation.LoadBalancerNamespace
	secretType     = "hawser.dev/load-balancer-state"

	versionKey  = "version"
	recordKey   = "record.json.gz"
	revisionKey = "revision"
)

// ReasonUnusable is the reason of the error for a record that must be neither used nor overwritten.
const ReasonUnusable = "StateUnusable"

// Store keeps records in Hawser's own namespace.
type Store struct {
	// Reader is uncached.
	Reader    client.Reader
	Writer    client.Writer
	Namespace string
	// Cluster is the UID of kube-system.
	Cluster string
}

// stored is what compare-and-swap needs.
type stored struct {
	secret *corev1.Secret
	// revisions has the last one known to be stored, and those of later writes that got no reply.
	revisions []string
	// hash is that of the record as it is stored, or empty if that is not known.
	hash string
}

// Stored reports whether the record has a Secret.
func (s stored) Stored() bool { return s.secret != nil }

// SecretName is the name of a load balancer's Secret.
func SecretName(id string) string { return "hawser-lb-" + id }

// get returns nil if there is no such Secret.
func (s Store) get(ctx context.Context, id string) (*corev1.Secret, error) {
	secret := &corev1.Secret{}
	err := s.Reader.Get(ctx, client.ObjectKey{Namespace: s.Namespace, Name: SecretName(id)}, secret)
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return secret, nil
}

// Load returns nil only if the API server says that there is no record.
func (s Store) Load(ctx context.Context, id string) (*Record, error) {
	record, err := s.Peek(ctx, id)
	if record == nil || record.KeptBy() == s.Cluster {
		return record, err
	}
	return nil, s.unusable(id, "it was written by the cluster %s, which may still use that load balancer; "+
		"if that cluster is gone, run `hawser state backup FILE` and `hawser state restore FILE --old-cluster-is-gone`, "+
		"or else delete the Secret to build a new one", record.KeptBy())
}

func (s Store) unusable(id, format string, args ...any) error {
	return problem.Errorf(problem.Invalid, ReasonUnusable,
		"the state in Secret %s/%s is left alone, and nothing is changed: %s",
		s.Namespace, SecretName(id), fmt.Sprintf(format, args...))
}

// Peek is Load for a caller that only shows the record, and need not know the cluster.
func (s Store) Peek(ctx context.Context, id string) (*Record, error) {
	slot, err := s.Slot(ctx, id)
	return slot.Record, cmp.Or(err, slot.Damage)
}

// Slot is the place of one load balancer's record, as it was read. It is empty if both fields are nil.
type Slot struct {
	Record *Record
	// Damage is why its Secret holds no record.
	Damage error
	secret *corev1.Secret
}

// Slot fails for a record of a newer format, since nothing may take the place of that.
func (s Store) Slot(ctx context.Context, id string) (Slot, error) {
	secret, err := s.get(ctx, id)
	if err != nil {
		return Slot{}, fmt.Errorf("read the state: %w", err)
	}
	if secret == nil {
		return Slot{}, nil
	}
	damaged := func(how any) (Slot, error) {
		const text = "it is damaged (%v); replace it with `hawser state restore FILE --overwrite %s`"
		return Slot{Damage: s.unusable(id, text, how, id), secret: secret}, nil
	}
	version, err := strconv.Atoi(string(secret.Data[versionKey]))
	if err == nil && version > Version {
		return Slot{}, s.unusable(id, "it has format %d and this release reads %d; upgrade Hawser", version, Version)
	}
	if version < 1 {
		return damaged("it names no format")
	}
	record, err := decode(secret.Data[recordKey])
	switch {
	case err != nil:
		return damaged(err)
	case record.ID != id:
		return damaged("it belongs to load balancer " + record.ID)
	}
	record.stored = stored{secret: secret, revisions: []string{string(secret.Data[revisionKey])}, hash: record.Hash()}
	return Slot{Record: record, secret: secret}, nil
}

// Fill saves a record in place of what a slot has, unless that has changed since it was read.
func (s Store) Fill(ctx context.Context, slot Slot, r *Record) error {
	r.stored = stored{secret: slot.secret}
	return s.Save(ctx, r)
}

// SaveChanges is Save, unless the record is stored as it is.
func (s Store) SaveChanges(ctx context.Context, r *Record) error {
	if r.hash == r.Hash() {
		return nil
	}
	return s.Save(ctx, r)
}

// Save writes a record, unless someone else has since it was read. That error is tofu.ErrSuperseded.
func (s Store) Save(ctx context.Context, r *Record) error {
	data, err := r.encode()
	if err != nil {
		return err
	}
	revision := rand.Text()
	r.revisions, r.hash = append(r.revisions, revision), ""
	for attempt := 0; ; attempt++ {
		if err := cloud.Fenced(ctx); err != nil {
			return err
		}
		secret := r.secret.DeepCopy()
		if secret == nil {
			secret = &corev1.Secret{Type: secretType, ObjectMeta: metav1.ObjectMeta{
				Namespace: s.Namespace, Name: SecretName(r.ID),
				Labels:      map[string]string{annotation.LoadBalancer: r.ID, namespaceLabel: r.Namespace},
				Annotations: map[string]string{"kubernetes.io/description": r.Description},
			}}
		}
		secret.Data = map[string][]byte{
			versionKey: []byte(strconv.Itoa(Version)), recordKey: data, revisionKey: []byte(revision),
		}
		if r.secret == nil {
			err = s.Writer.Create(ctx, secret)
		} else {
			err = s.Writer.Update(ctx, secret)
		}
		switch {
		case err == nil:
			r.stored = stored{secret: secret, revisions: []string{revision}, hash: r.Hash()}
			return nil
		case attempt < 3 && r.secret != nil && apierrors.IsNotFound(err):
			r.secret = nil // Deleted by hand in mid-run. This copy is the only one left.
		case attempt < 3 && (apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)):
			if err := s.refresh(ctx, r); err != nil {
				return err
			}
		default:
			return fmt.Errorf("save the state: %w", err)
		}
	}
}

// refresh tells another writer from a new label, or from a write of our own whose reply was lost.
func (s Store) refresh(ctx context.Context, r *Record) error {
	current, err := s.get(ctx, r.ID)
	if err != nil {
		return fmt.Errorf("save the state: %w", err)
	}
	if current != nil {
		_, damaged := decode(current.Data[recordKey])
		ours := slices.Contains(r.revisions, string(current.Data[revisionKey]))
		version, _ := strconv.Atoi(string(current.Data[versionKey]))
		if !ours || version < 1 || version > Version || damaged != nil {
			return tofu.ErrSuperseded
		}
	}
	r.secret = current
	return nil
}

// Delete removes a record, unless it has changed since it was read.
func (s Store) Delete(ctx context.Context, r *Record) error {
	if r.secret == nil {
		return nil
	}
	unchanged := client.Preconditions{UID: &r.secret.UID, ResourceVersion: &r.secret.ResourceVersion}
	if err := client.IgnoreNotFound(s.Writer.Delete(ctx, r.secret, unchanged)); err != nil {
		return err
	}
	r.stored = stored{}
	return nil
}

// List returns the namespace and the ID of every load balancer.
func (s Store) List(ctx context.Context) ([]types.NamespacedName, error) {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("SecretList"))
	labelled := client.HasLabels{annotation.LoadBalancer, namespaceLabel}
	if err := s.Reader.List(ctx, list, client.InNamespace(s.Namespace), labelled); err != nil {
		return nil, fmt.Errorf("list the states: %w", err)
	}
	var keys []types.NamespacedName
	for _, secret := range list.Items {
		namespace, id := secret.Labels[namespaceLabel], secret.Labels[annotation.LoadBalancer]
		keys = append(keys, types.NamespacedName{Namespace: namespace, Name: id})
	}
	return keys, nil
}
