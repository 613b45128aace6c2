package edge

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"
)

// Traffic counts requests: the served by their answers, and the failed by their errors.
type Traffic struct{ Served, Failed map[string]int }

// Totals adds them up.
func (t Traffic) Totals() (served, failed int) {
	for _, n := range t.Served {
		served += n
	}
	for _, n := range t.Failed {
		failed += n
	}
	return served, failed
}

// Load is steady requests on keep-alive connections.
type Load struct {
	stop    context.CancelFunc
	clients sync.WaitGroup
	mu      sync.Mutex
	traffic Traffic
}

// StartLoad has two clients for each frontend, and each sends a request to a backend every so often.
func StartLoad(backend string, every time.Duration, frontends ...string) *Load {
	ctx, stop := context.WithCancel(context.Background())
	l := &Load{stop: stop, traffic: Traffic{Served: map[string]int{}, Failed: map[string]int{}}}
	for _, frontend := range append(frontends, frontends...) {
		l.clients.Go(func() {
			client := &http.Client{Transport: &http.Transport{}, Timeout: 30 * time.Second}
			defer client.CloseIdleConnections()
			for ctx.Err() == nil {
				l.count(Get(context.WithoutCancel(ctx), client, frontend, backend, "/"))
				time.Sleep(every)
			}
		})
	}
	return l
}

// Get sends one request to a backend, and returns the answer.
func Get(ctx context.Context, client *http.Client, frontend, backend, path string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+frontend+path, nil)
	if err != nil {
		return "", err
	}
	request.Host = backend
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("status %d", response.StatusCode)
	}
	return strings.TrimSpace(string(body)), err
}

func (l *Load) count(answer string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.traffic.Failed[err.Error()]++
	} else {
		l.traffic.Served[answer]++
	}
}

// Traffic returns the counts so far.
func (l *Load) Traffic() Traffic {
	l.mu.Lock()
	defer l.mu.Unlock()
	return Traffic{maps.Clone(l.traffic.Served), maps.Clone(l.traffic.Failed)}
}

// Stop lets the open requests end, and returns the counts.
func (l *Load) Stop() Traffic {
	l.stop()
	l.clients.Wait()
	return l.Traffic()
}
