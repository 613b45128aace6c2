package cli

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"hawser.dev/hawser/internal/inspect"
	"hawser.dev/hawser/internal/lenient"
)

func newExplain() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain KIND/NAME | NAMESPACE/BINDING | POOL | TARGET",
		Short: "Show why a pod gets traffic, or why not",
		Long: "Follow each pod to its endpoint, its target and that target's health, " +
			"and say what to do where the path breaks.\n" +
			"KIND is service, pod, targetbinding, targetgroupbinding, ingress, gateway, httproute, grpcroute,\n" +
			"tcproute, udproute, or a workload such as deployment, in any of kubectl's spellings.\n" +
			"NAMESPACE/BINDING is how Hawser's alerts name a binding.\n" +
			"POOL is a target group's ARN or name, an Octavia pool's ID, or an HAProxy's NAME/BACKEND.\n" +
			"TARGET is an address or an instance, with or\n" +
			"without its port. Those are looked for in all namespaces.\n" +
			"It reads the pool with your cloud credentials. Without any, it goes by what Hawser last reported.",
	}
	s := newSession(cmd)
	s.addInstallFlags(cmd)
	cmd.ValidArgsFunction = s.completeObject
	cmd.RunE = s.explain
	return cmd
}

// pastedLabel is one label or dimension of an alert, such as binding="shop/web".
var pastedLabel = regexp.MustCompile(`^(?:\w+ ?= ?)?["']?(.*?)["']?,?$`)

func (s *session) explain(cmd *cobra.Command, args []string) error {
	subject := pastedLabel.ReplaceAllString(lenient.Trim(strings.Join(args, "/")), "$1")
	if page, paged := inspect.ParsePage(subject); paged {
		return s.explainPage(cmd, page)
	}
	word, name, _ := strings.Cut(subject, "/")
	if word == "" || name == "" || strings.Contains(name, "/") {
		return fmt.Errorf("cannot explain %q; %s", strings.Join(args, " "), inspect.WhatToExplain)
	}
	installation, err := s.open(cmd)
	if err != nil {
		return err
	}
	namespace, err := s.namespace()
	if err != nil {
		return err
	}
	found, err := installation.ExplainNamed(cmd.Context(), word, client.ObjectKey{Namespace: namespace, Name: name})
	if err != nil {
		if inPool, poolErr := installation.ExplainPage(
			cmd.Context(),
			inspect.PoolPage(subject),
			namespace,
		); poolErr == nil {
			return s.printExplanations(cmd, inPool)
		}
		return err
	}
	return s.format.print(cmd, found, func(out *screen) { out.tree(explanationNode(out, found), "", "") })
}

func (s *session) explainPage(cmd *cobra.Command, page inspect.Page) error {
	installation, err := s.open(cmd)
	if err != nil && page.IsBareName() {
		return fmt.Errorf("%w\nIf you did not mean a target group's name, %s", err, inspect.WhatToExplain)
	}
	if err != nil {
		return err
	}
	namespace, err := s.namespace()
	if err != nil {
		return err
	}
	found, err := installation.ExplainPage(cmd.Context(), page, namespace)
	if err != nil {
		return err
	}
	return s.printExplanations(cmd, found)
}

func (s *session) printExplanations(cmd *cobra.Command, found []inspect.Explanation) error {
	return s.format.print(cmd, map[string]any{"items": found}, func(out *screen) {
		for _, explained := range found {
			out.tree(explanationNode(out, explained), "", "")
		}
	})
}

func explanationNode(out *screen, e inspect.Explanation) node {
	root := node{tinted: tinted{text: fmt.Sprintf("%s/%s in namespace %s", e.Kind, e.Name, e.Namespace)}}
	for _, f := range e.Findings {
		root.children = append(root.children, findingNode(f))
	}
	for _, b := range e.Bindings {
		state := fmt.Sprintf("targetbinding/%s is %s: %s", b.Name, b.State, out.naming(b.Pool, b.Message))
		branch := node{tinted: tinted{stateLevels[b.State], state}}
		if b.Pool != "" {
			route := fmt.Sprintf("service/%s → %s", b.Service, out.pool(b.Pool))
			if b.Reason != inspect.ReasonTargetsRemain {
				route += fmt.Sprintf(" (mode %s)", cmp.Or(b.Mode, "unknown"))
			}
			branch.children = append(branch.children, node{tinted: tinted{text: route}})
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
	step("pod/", p.Pod)
	if p.Pod == "" {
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

// commonKinds are offered by the shell's completion.
var commonKinds = []string{
	"service/", "pod/", "targetbinding/", "targetgroupbinding/", "ingress/", "gateway/", "httproute/",
	"deployment/", "statefulset/", "daemonset/",
}

func (s *session) completeObject(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	word, _, named := strings.Cut(typed, "/")
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	if !named {
		return commonKinds, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
	}
	namespace, err := s.namespace()
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	names := s.names(cmd.Context(), word, namespace)
	for i := range names {
		names[i] = word + "/" + names[i]
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// names lists the objects of a kind for a shell's completion, which has no place for an error.
func (s *session) names(ctx context.Context, word, namespace string) (names []string) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	installation, err := s.connect()
	if err != nil {
		return nil
	}
	kind, err := installation.KindNamed(word)
	if err != nil {
		return nil
	}
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	if err := installation.Client.List(ctx, list, client.InNamespace(namespace)); err != nil {
		return nil
	}
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	return names
}
