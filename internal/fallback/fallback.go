// Package fallback answers the requests that no route takes, for a load balancer that has no fixed replies.
package fallback

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"
)

// shutdownWait bounds the wait for the requests under way.
const shutdownWait = 5 * time.Second

// Serve answers every request with one status until ctx ends. The reply has nothing of the request in it.
func Serve(ctx context.Context, listener net.Listener, status int) error {
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			// Only an amphora's health check has neither of these. It asks for the path of the Services in the same pool.
			if r.Host == "" && r.Header.Get("X-Forwarded-For") == "" {
				return
			}
			http.Error(w, http.StatusText(status), status)
		}),
		DisableGeneralOptionsHandler: true,
		ReadTimeout:                  30 * time.Second,
		WriteTimeout:                 30 * time.Second,
		// Longer than a load balancer keeps an idle connection, or it could reuse one that is just closing.
		IdleTimeout: 10 * time.Minute,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownWait)
	defer cancel()
	if err := server.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return server.Close()
}
