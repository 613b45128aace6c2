package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/inspect"
)

// kinds has kubectl's spellings.
var kinds = map[string]inspect.Kind{
	"service": inspect.KindService, "services": inspect.KindService, "svc": inspect.KindService,
	"pod": inspect.KindPod, "pods": inspect.KindPod, "po": inspect.KindPod,
	"targetbinding": inspect.KindBinding, "targetbindings": inspect.KindBinding, "targetbinding.hawser.dev": inspect.KindBinding, "tb": inspect.KindBinding,
}

func newExplain() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain service/NAME | pod/NAME | targetbinding/NAME",
		Short: "Show why a pod gets traffic, or why not",
		Long: "Follow each pod to its endpoint, its target and that target's health, and say what to do where the path breaks.\n" +
			"It reads the pool with your cloud credentials. Without any, it goes by what Hawser last reported.",
	}
	s := newSession(cmd)
	s.addInstallFlags(cmd)
	cmd.ValidArgsFunction = s.completeObject
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		word, name, _ := strings.Cut(strings.Join(args, "/"), "/")
		kind := kinds[strings.ToLower(word)]
		if kind == "" || name == "" || strings.Contains(name, "/") {
			return fmt.Errorf("cannot explain %q; name one object, as service/NAME, pod/NAME or targetbinding/NAME", strings.Join(args, " "))
		}
		site, err := s.open(cmd)
		if err != nil {
			return err
		}
		namespace, err := s.namespace()
		if err != nil {
			return err
		}
		found, err := site.Explain(cmd.Context(), kind, client.ObjectKey{Namespace: namespace, Name: name})
		if err != nil {
			return err
		}
		return s.format.print(cmd, found, func(out *screen) { out.tree(explanationNode(found), "", "") })
	}
	return cmd
}

func explanationNode(e inspect.Explanation) node {
	root := node{tinted: tinted{text: fmt.Sprintf("%s/%s in namespace %s", e.Kind, e.Name, e.Namespace)}}
	for _, f := range e.Findings {
		root.children = append(root.children, findingNode(f))
	}
	for _, b := range e.Bindings {
		branch := node{tinted: tinted{stateLevels[b.State], fmt.Sprintf("targetbinding/%s is %s: %s", b.Name, b.State, b.Message)}}
		if b.Pool != "" {
			branch.children = append(branch.children, node{tinted: tinted{text: fmt.Sprintf("service/%s → %s (mode %s)", b.Service, b.Pool, cmp.Or(b.Mode, "unknown"))}})
		}
		for _, f := range b.Findings {
			branch.children = append(branch.children, findingNode(f))
		}
		for _, p := range b.Paths {
			branch.children = append(branch.children, pathNode(p))
		}
		root.children = append(root.children, branch)
	}
	return root
}

func pathNode(p inspect.Path) node {
	var steps []string
	step := func(prefix, value string) {
		if value != "" {
			steps = append(steps, prefix+value)
		}
	}
	if step("pod/", p.Pod); p.Pod == "" {
		step("node/", p.Node)
	}
	step("endpoint ", p.Endpoint)
	if p.Owner != "" {
		p.Target += " (owner: " + p.Owner + ")"
	}
	if strings.Contains(p.Target, "/") && p.Owner == "" {
		step("", p.Target) // A problem in the status can be a node's.
	} else {
		step("target ", p.Target)
	}
	step("", string(p.Health))
	n := node{tinted: tinted{p.Level, strings.Join(steps, " → ")}}
	if p.Reason != "" {
		n.children = append(n.children, node{tinted: tinted{text: "why: " + p.Reason}})
	}
	if p.Fix != "" {
		n.children = append(n.children, node{tinted: tinted{text: "fix: " + p.Fix}})
	}
	return n
}

func (s *session) completeObject(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	word, _, named := strings.Cut(typed, "/")
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	if !named {
		return []string{"service/", "pod/", "targetbinding/"}, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
	}
	list, known := map[inspect.Kind]schema.GroupVersionKind{
		inspect.KindService: corev1.SchemeGroupVersion.WithKind("ServiceList"),
		inspect.KindPod:     corev1.SchemeGroupVersion.WithKind("PodList"),
		inspect.KindBinding: v1beta1.GroupVersion.WithKind("TargetBindingList"),
	}[kinds[word]]
	namespace, err := s.namespace()
	if !known || err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	names := s.names(cmd.Context(), list, namespace)
	for i := range names {
		names[i] = word + "/" + names[i]
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// names lists objects for a shell's completion, which has no place for an error.
func (s *session) names(ctx context.Context, kind schema.GroupVersionKind, namespace string) (names []string) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(kind)
	if site, err := s.connect(); err == nil && site.Client.List(ctx, list, client.InNamespace(namespace)) == nil {
		for _, item := range list.Items {
			names = append(names, item.Name)
		}
	}
	return names
}
