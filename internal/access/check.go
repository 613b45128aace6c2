package access

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
)

// Install says where Hawser runs and what it serves.
type Install struct {
	Features []Feature
	// Own is Hawser's namespace, and Watched is empty for all.
	Own     string
	Watched []string
	Webhook string
	// ReadOnly leaves out what a dry run does not do.
	ReadOnly bool
}

// Requests returns every request that the install should be allowed to make.
func (in Install) Requests() []authorizationv1.ResourceAttributes {
	requests := in.essentialRequests()
	for _, namespace := range in.Watched {
		requests = append(requests, in.requestsIn(namespace)...)
		for _, rule := range Rules(in.Features...) {
			if rule.Name == WatchedName {
				rule.Name = namespace
				requests = append(requests, in.expand(rule, "")...)
			}
		}
	}
	return requests
}

// essentialRequests are those without which Hawser can serve no namespace.
func (in Install) essentialRequests() (requests []authorizationv1.ResourceAttributes) {
	for _, rule := range Rules(in.Features...) {
		switch {
		case rule.Name == WatchedName || rule.Scope == Watched && len(in.Watched) > 0:
		case rule.Scope == Own:
			requests = append(requests, in.expand(rule, in.Own)...)
		default:
			requests = append(requests, in.expand(rule, "")...)
		}
	}
	return requests
}

// requestsIn are those that a listed namespace's Role allows.
func (in Install) requestsIn(namespace string) (requests []authorizationv1.ResourceAttributes) {
	for _, rule := range Rules(in.Features...) {
		if rule.Scope == Watched {
			requests = append(requests, in.expand(rule, namespace)...)
		}
	}
	return requests
}

// expand returns one request for each verb of a rule.
func (in Install) expand(rule Rule, namespace string) (requests []authorizationv1.ResourceAttributes) {
	rule.Name = strings.Replace(rule.Name, WebhookName, in.Webhook, 1)
	resource, subresource, _ := strings.Cut(rule.Resource, "/")
	for _, verb := range rule.Verbs {
		if !in.ReadOnly || Reads(verb) {
			requests = append(requests, authorizationv1.ResourceAttributes{
				Namespace: namespace, Verb: verb,
				Group: rule.Group, Resource: resource, Subresource: subresource, Name: rule.Name,
			})
		}
	}
	return requests
}

// Describe words a request as "get pods/status in namespace web".
func Describe(r authorizationv1.ResourceAttributes) string {
	text := r.Verb + " " + schema.GroupResource{Group: r.Group, Resource: r.Resource}.String()
	if r.Subresource != "" {
		text += "/" + r.Subresource
	}
	if r.Name != "" {
		text += " named " + r.Name
	}
	if r.Namespace != "" {
		text += " in namespace " + r.Namespace
	}
	return text
}

// Review asks the API server whether someone may make a request.
type Review func(context.Context, authorizationv1.ResourceAttributes) (allowed bool, err error)

// ForSelf reviews the caller's requests.
func ForSelf(kube kubernetes.Interface) Review {
	return func(ctx context.Context, request authorizationv1.ResourceAttributes) (bool, error) {
		review := &authorizationv1.SelfSubjectAccessReview{}
		review.Spec.ResourceAttributes = &request
		review, err := kube.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed, err
	}
}

// ForServiceAccount reviews the requests of a service account.
func ForServiceAccount(kube kubernetes.Interface, namespace, name string) Review {
	return func(ctx context.Context, request authorizationv1.ResourceAttributes) (bool, error) {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			ResourceAttributes: &request,
			User:               "system:serviceaccount:" + namespace + ":" + name,
			Groups: []string{
				"system:serviceaccounts",
				"system:serviceaccounts:" + namespace,
				"system:authenticated",
			},
		}}
		review, err := kube.AuthorizationV1().SubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed, err
	}
}

// Missing describes the install's requests that are not allowed.
func (in Install) Missing(ctx context.Context, allowed Review) ([]string, error) {
	return refused(ctx, allowed, in.Requests())
}

// MissingIn is Missing for the Role of one listed namespace.
func (in Install) MissingIn(ctx context.Context, allowed Review, namespace string) ([]string, error) {
	return refused(ctx, allowed, in.requestsIn(namespace))
}

func refused(ctx context.Context, allowed Review, requests []authorizationv1.ResourceAttributes) ([]string, error) {
	admin, err := allowed(ctx, authorizationv1.ResourceAttributes{Verb: "*", Group: "*", Resource: "*"})
	if admin || err != nil {
		return nil, err
	}
	missing := make([]string, len(requests))
	var reviews errgroup.Group
	reviews.SetLimit(16)
	for i, request := range requests {
		reviews.Go(func() error {
			ok, err := allowed(ctx, request)
			if !ok {
				missing[i] = Describe(request)
			}
			return err
		})
	}
	err = reviews.Wait()
	return slices.DeleteFunc(missing, func(s string) bool { return s == "" }), err
}

// Check returns an error that lists what the caller may not do, and cannot start without.
func (in Install) Check(ctx context.Context, kube kubernetes.Interface) error {
	missing, err := refused(ctx, ForSelf(kube), in.essentialRequests())
	if err != nil {
		return fmt.Errorf("checking permissions: %w", err)
	}
	if len(missing) == 0 {
		return nil
	}
	return fmt.Errorf("RBAC does not allow Hawser to:\n  %s\n"+
		"Grant these to its service account: the Helm chart and config/install do, for the features that are on",
		strings.Join(missing, "\n  "))
}

// CheckCRDs returns an error that names the resources that the cluster lacks.
func (in Install) CheckCRDs(ctx context.Context, kube kubernetes.Interface) error {
	const installOurs = "install the Helm chart, or run kubectl apply --server-side -f config/crd"
	const installTheirs = "install the AWS Load Balancer Controller's CRD, or leave out --target-group-bindings"
	err := served(ctx, kube, "hawser.dev/v1beta1", installOurs, "targetbindings", "targetledgers")
	if err == nil && slices.Contains(in.Features, TargetGroupBindings) {
		err = served(ctx, kube, "elbv2.k8s.aws/v1beta1", installTheirs, "targetgroupbindings")
	}
	return err
}

// ServesDrains reports whether the cluster has the CRD for Drains. An install whose
// image was upgraded without its CRDs has not, and must go on working.
func ServesDrains(ctx context.Context, kube kubernetes.Interface) (bool, error) {
	missing, err := unserved(ctx, kube, "hawser.dev/v1beta1", "drains")
	return err == nil && len(missing) == 0, err
}

func served(ctx context.Context, kube kubernetes.Interface, groupVersion, fix string, resources ...string) error {
	missing, err := unserved(ctx, kube, groupVersion, resources...)
	if err != nil || len(missing) == 0 {
		return err
	}
	return fmt.Errorf("the cluster lacks the CRDs for %s; %s", strings.Join(missing, " and "), fix)
}

func unserved(
	ctx context.Context, kube kubernetes.Interface, groupVersion string, resources ...string,
) ([]string, error) {
	var list metav1.APIResourceList
	err := kube.Discovery().RESTClient().Get().AbsPath("/apis", groupVersion).Do(ctx).Into(&list)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("reaching the Kubernetes API server: %w", err)
	}
	group, _, _ := strings.Cut(groupVersion, "/")
	var missing []string
	for _, resource := range resources {
		if !slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == resource }) {
			missing = append(missing, resource+"."+group)
		}
	}
	return missing, nil
}
