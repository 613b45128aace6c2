package scene

import (
	"slices"

	"hawser.dev/hawser/test/chart"
)

// UseChartAccount makes Hawser run as the chart's service account, so that a permission which the chart lacks
// fails the test.
func (s *Scene) UseChartAccount() {
	s.Helper()
	account, err := chart.Account(s.Context(), s.Cluster, s.Home, chart.Values{
		"namespaces": []string{
			s.Namespace,
		},
		"loadBalancerServices": chart.Values{"enabled": slices.Contains(s.Args, "--load-balancer-services")},
		"gatewayAPI":           chart.Values{"enabled": slices.Contains(s.Args, "--gateway-api")},
		"webhook":              chart.Values{"enabled": false},
		"config":               chart.Values{"cluster-name": "test"},
	})
	s.Must(err)
	s.kubeconfig = account.Kubeconfig
}
