// Command cert-manager runs cert-manager's own controllers, or with --token its HTTP-01 solver.
//
// cert-manager's main packages are in modules that it does not publish, so the module proxy cannot supply them.
// This one only starts the controllers that an ACME certificate needs. There is no webhook.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/cert-manager/cert-manager/pkg/controller"
	_ "github.com/cert-manager/cert-manager/pkg/controller/acmechallenges"
	_ "github.com/cert-manager/cert-manager/pkg/controller/acmeorders"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificate-shim/gateways"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificate-shim/ingresses"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/acme"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/approver"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/issuing"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/keymanager"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/readiness"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/requestmanager"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/trigger"
	_ "github.com/cert-manager/cert-manager/pkg/controller/issuers"
	_ "github.com/cert-manager/cert-manager/pkg/issuer/acme"
	"github.com/cert-manager/cert-manager/pkg/issuer/acme/http/solver"
	"k8s.io/klog/v2"
)

func main() {
	var challenge solver.HTTP01Solver
	flag.IntVar(&challenge.ListenPort, "listen-port", 0, "the solver's port")
	flag.StringVar(&challenge.Domain, "domain", "", "the name that the solver proves")
	flag.StringVar(&challenge.Token, "token", "", "the challenge's token")
	flag.StringVar(&challenge.Key, "key", "", "the challenge's answer")
	kubeconfig := flag.String("kubeconfig", "", "the cluster")
	nameserver := flag.String("acme-http01-solver-nameservers", "", "host:port of the DNS server for the self check")
	flag.Parse()
	if challenge.Token != "" {
		log.Fatal(challenge.Listen(klog.Background()))
	}
	log.Fatal(run(context.Background(), *kubeconfig, *nameserver))
}

// run returns when a controller does. The options are cert-manager's defaults, with the Gateway API turned on.
func run(ctx context.Context, kubeconfig, nameserver string) error {
	options := controller.ContextOptions{Kubeconfig: kubeconfig}
	options.EnableGatewayAPI = true
	options.HTTP01SolverImage = "cert-manager-acmesolver"
	options.HTTP01SolverNameservers = []string{nameserver}
	options.DNS01CheckRetryPeriod = 10 * time.Second
	options.MaxConcurrentChallenges = 60
	options.DefaultIssuerKind, options.DefaultIssuerGroup = "Issuer", "cert-manager.io"
	options.CopiedAnnotationPrefixes = []string{"*"}
	options.CertificateRequestMinimumBackoffDuration = time.Hour
	options.CertificateRequestMaximumBackoffDuration = 32 * time.Hour
	factory, err := controller.NewContextFactory(ctx, options)
	if err != nil {
		return err
	}
	ended := make(chan error)
	for name, construct := range controller.Known() {
		loop, err := construct(factory)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		go func() { ended <- fmt.Errorf("%s ended: %w", name, loop.Run(5, ctx)) }()
	}
	shared, err := factory.Build()
	if err != nil {
		return err
	}
	shared.SharedInformerFactory.Start(ctx.Done())
	shared.KubeSharedInformerFactory.Start(ctx.Done())
	shared.HTTP01ResourceMetadataInformersFactory.Start(ctx.Done())
	shared.GWShared.Start(ctx.Done())
	return <-ended
}
