package chart

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"hawser.dev/hawser/internal/cli"
	"hawser.dev/hawser/internal/config"
	files "hawser.dev/hawser/internal/provision/render"
)

func TestTheFallbackIsConfiguredAndOnlyItsOwnServiceSelectsIt(t *testing.T) {
	manifests, err := render(t, "{config: {cluster-name: c}, fallback: {enabled: true}}")
	must(t, err)
	cfg, _, err := config.Parse(objects[corev1.Secret](t, manifests, "Secret")[0].Data["config.yaml"])
	must(t, err)
	named, err := cfg.Terraform.Fallback()
	must(t, err)

	deployments := objects[appsv1.Deployment](t, manifests, "Deployment")
	if len(deployments) != 2 || named.Namespace != "home" {
		t.Fatalf("there are %d Deployments, and the configuration names %+v", len(deployments), named)
	}
	for _, deployment := range deployments {
		pod := deployment.Spec.Template
		command, flags, err := cli.NewRoot().Find(pod.Spec.Containers[0].Args)
		must(t, err)
		must(t, command.ParseFlags(flags))
		for _, service := range objects[corev1.Service](t, manifests, "Service") {
			isNamed := service.Name == named.Name && service.Spec.Ports[0].Name == named.Port
			selects := labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels))
			if selects != (isNamed == (command.Name() == "fallback")) {
				t.Errorf("Service %s selects hawser %s: %v", service.Name, command.Name(), selects)
			}
		}
	}

	_, err = render(t, "{config: {cluster-name: c}, fallback: {enabled: true}, namespaces: [shop]}")
	if err == nil || !strings.Contains(err.Error(), "add home to namespaces") {
		t.Errorf("with its namespace unwatched, got %v", err)
	}
}

func TestForGatewaysTheFallbacksErrorPortLeadsToIts500s(t *testing.T) {
	manifests, err := render(t, "{config: {cluster-name: c}, fallback: {enabled: true}, gatewayAPI: {enabled: true}}")
	must(t, err)
	isFallback := func(name string) bool { return strings.HasSuffix(name, "-fallback") }
	deployments := objects[appsv1.Deployment](t, manifests, "Deployment")
	services := objects[corev1.Service](t, manifests, "Service")
	deployment := deployments[slices.IndexFunc(deployments, func(d appsv1.Deployment) bool { return isFallback(d.Name) })]
	service := services[slices.IndexFunc(services, func(s corev1.Service) bool { return isFallback(s.Name) })]

	container, port := deployment.Spec.Template.Spec.Containers[0], service.Spec.Ports[1]
	command, flags, err := cli.NewRoot().Find(container.Args)
	must(t, err)
	must(t, command.ParseFlags(flags))
	listens, behind := command.Flag("error-listen").Value.String(), container.Ports[1]
	if port.Name != files.ErrorPort || port.TargetPort.StrVal != behind.Name ||
		listens != fmt.Sprint(":", behind.ContainerPort) {
		t.Errorf("the Service has %+v, the container %+v, and the command listens on %q", port, behind, listens)
	}
}
