package cli

import (
	"fmt"
	"net"
	"net/http"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"hawser.dev/hawser/internal/fallback"
)

func newFallback() *cobra.Command {
	var notFound, failed string
	cmd := &cobra.Command{
		Use:   "fallback",
		Short: "Answer every request with 404, for the requests that no route takes",
		Long: "Octavia has no fixed reply, and answers 503 where no route fits. Run this behind a NodePort Service,\n" +
			"and name that in terraform.fallback-service. For Gateways, lead the Service's port named error to\n" +
			"--error-listen. The chart does all this with fallback.enabled.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			servers, ctx := errgroup.WithContext(cmd.Context())
			serve := func(flag, address string, status int) error {
				listener, err := net.Listen("tcp", address)
				if err != nil {
					return fmt.Errorf("%s takes a free address such as :8080: %w", flag, err)
				}
				fmt.Fprintln(cmd.OutOrStdout(), "answering", status, "on", listener.Addr())
				servers.Go(func() error { return fallback.Serve(ctx, listener, status) })
				return nil
			}
			err := serve("--listen", notFound, http.StatusNotFound)
			if err == nil && failed != "" {
				err = serve("--error-listen", failed, http.StatusInternalServerError)
			}
			if err != nil {
				return err
			}
			return servers.Wait()
		},
	}
	cmd.Flags().StringVar(&notFound, "listen", ":8080", "The address to listen on")
	cmd.Flags().
		StringVar(&failed, "error-listen", "", "Also answer 500 on this address, for rules that cannot be served")
	return cmd
}
