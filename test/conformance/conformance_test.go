package conformance

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/gateway-api/conformance"
	confv1 "sigs.k8s.io/gateway-api/conformance/apis/v1"
	"sigs.k8s.io/gateway-api/conformance/utils/suite"

	"hawser.dev/hawser/test/chart"
	"hawser.dev/hawser/test/openstack/lab"
	"hawser.dev/hawser/test/provision/scene"
	"hawser.dev/hawser/test/sandbox"
	"hawser.dev/hawser/test/tool"
)

// skipped are the tests that Octavia cannot pass. docs/guides/gateway.md gives each one's cause.
var skipped = []string{"HTTPRouteRequestHeaderModifier"}

func TestConformance(t *testing.T) {
	s := start(t)
	t.Setenv("KUBECONFIG", s.Cluster.Kubeconfig)
	options := conformance.DefaultOptions(t)
	// No feature is named here, so the suite goes by the supportedFeatures in the class's status.
	options.GatewayClassName = "hawser"
	// The GRPC profile is left out: its backends speak HTTP/2 without TLS, which no Octavia pool does.
	options.ConformanceProfiles = []suite.ConformanceProfileName{
		suite.GatewayHTTPConformanceProfileName, suite.GatewayTCPConformanceProfileName,
		suite.GatewayUDPConformanceProfileName,
	}
	options.SkipTests = skipped
	options.Implementation = confv1.Implementation{
		Organization: "Hawser", Project: "hawser", URL: "https://hawser.dev", Version: "main",
		Contact: []string{"https://hawser.dev"},
	}
	options.ReportOutputPath = os.Getenv("HAWSER_REPORT")
	// The lab goes as a whole.
	options.CleanupBaseResources = false

	// The suite's limits are for a proxy in the cluster. Here a change takes runs of OpenTofu, on a small machine.
	limits := &options.TimeoutConfig
	for _, limit := range []*time.Duration{
		&limits.MaxTimeToConsistency, &limits.GatewayStatusMustHaveListeners, &limits.GatewayListenersMustHaveConditions,
		&limits.HTTPRouteMustHaveCondition, &limits.TCPRouteMustHaveCondition, &limits.UDPRouteMustHaveCondition,
		&limits.RouteMustHaveParents, &limits.LatestObservedGenerationSet, &limits.DefaultTestTimeout,
		&limits.DeleteTimeout,
	} {
		*limit = 3 * time.Minute
	}
	limits.DefaultPollInterval = 500 * time.Millisecond
	conformance.RunConformanceWithOptions(t, options)
}

// start brings up the lab, a cluster whose pods run, and Hawser with the chart's permissions.
func start(t *testing.T) *scene.Scene {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	openStack, err := lab.Start()
	must(err)
	t.Cleanup(openStack.Stop)
	cluster, err := scene.StartCluster(true)
	must(err)
	t.Cleanup(cluster.Stop)
	s := scene.New(t, cluster)

	must(openStack.RoutePods())
	kubelet, err := cluster.StartKubelet(t.Context(), sandbox.KubeletOptions{PodCIDRs: []string{lab.PodRange}})
	must(err)
	server, _, node := openStack.Node(0)
	_, err = kubelet.AddNode(t.Context(), sandbox.Node{Name: "node", IP: node, ProviderID: "openstack:///" + server})
	must(err)
	runEchoPods(s)
	runFallback(s, node)

	config := s.File("config.yaml", fmt.Sprintf(`
cluster-name: conformance
openstack: {auth-url: %q, username: lab, password: %s, project-name: lab, domain-name: Default, region: RegionOne}
terraform: {subnet-id: %s, floating-network-id: %s, manage-security-groups: true, fallback-service: "%s/fallback:http"}
`, openStack.Env["OS_AUTH_URL"], openStack.Env["OS_PASSWORD"],
		openStack.Env["OSLAB_SUBNET_ID"], openStack.Env["OSLAB_EXTERNAL_NETWORK_ID"], s.Home))
	account, err := chart.Account(t.Context(), cluster, s.Home, chart.Values{
		"webhook": chart.Values{"enabled": false}, "config": chart.Values{"cluster-name": "conformance"},
		"gatewayAPI": chart.Values{"enabled": true},
	})
	must(err)
	tofu, err := tool.Find("tofu")
	must(err)
	hawser := cluster.RunHawser(t, sandbox.HawserOptions{
		Kubeconfig: account.Kubeconfig, Namespace: s.Home, Env: []string{"TMPDIR=" + s.Temp},
		Args: []string{
			"--gateway-api", "--leader-elect=false", "--config=" + config,
			"--terraform-binary=" + tofu, "--plugin-dir=" + s.PluginDir(),
		},
	})
	if report := os.Getenv("HAWSER_REPORT"); report != "" {
		log := filepath.Join(filepath.Dir(report), "conformance-hawser.log")
		t.Cleanup(func() { must(os.WriteFile(log, []byte(hawser.Log()), 0o600)) })
	}

	s.Apply(`{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: hawser},
		spec: {controllerName: hawser.dev/gateway}}`)
	s.HasCondition("GatewayClass", "hawser", "Accepted=True")
	return s
}

// runFallback runs `hawser fallback` behind a Service in Hawser's namespace, as the chart does.
func runFallback(s *scene.Scene, node string) {
	s.Must(s.Cluster.Apply(s.Context(), s.Home, `{apiVersion: v1, kind: Service, metadata: {name: fallback},
		spec: {type: NodePort, ports: [{name: http, port: 80}, {name: error, port: 81}]}}`))
	var service corev1.Service
	s.Must(s.Cluster.Client.Get(s.Context(), client.ObjectKey{Namespace: s.Home, Name: "fallback"}, &service))
	process, err := sandbox.ExecHawser([]string{
		"fallback", fmt.Sprint("--listen=", node, ":", service.Spec.Ports[0].NodePort),
		fmt.Sprint("--error-listen=", node, ":", service.Spec.Ports[1].NodePort),
	}, nil)
	s.Must(err)
	s.Cleanup(process.Kill)
}
