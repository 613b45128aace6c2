package elbsim

import (
	"cmp"
	"context"
	"io"
	"maps"
	"net/http"
	"sync"
	"time"
)

// NoTarget is the key in Traffic.Failed for requests that reached no target.
const NoTarget = "none"

// Traffic counts requests by the "id:port" that the load balancer chose.
type Traffic struct {
	Served, Failed map[string]int
}

// Totals returns how many requests were answered with 200, and how many were not.
func (t Traffic) Totals() (served, failed int) {
	for _, n := range t.Served {
		served += n
	}
	for _, n := range t.Failed {
		failed += n
	}
	return served, failed
}

// Load is a steady stream of requests to a group's load balancer. None is retried.
type Load struct {
	stop     context.CancelFunc
	requests sync.WaitGroup

	mu      sync.Mutex
	traffic Traffic
}

// StartLoad sends requests at a steady rate, until Stop or until the simulator closes.
func (g *Group) StartLoad(perSecond int) *Load {
	ctx, stop := context.WithCancel(g.sim.life)
	l := &Load{stop: stop, traffic: Traffic{Served: map[string]int{}, Failed: map[string]int{}}}
	url := g.URL()
	l.requests.Go(func() {
		ticker := time.NewTicker(time.Second / time.Duration(perSecond))
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
				l.requests.Go(func() { l.record(send(g.sim.client, url)) })
			}
		}
	})
	return l
}

func send(client *http.Client, url string) (target string, ok bool) {
	resp, err := client.Get(url)
	if err != nil {
		return NoTarget, false
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return cmp.Or(resp.Header.Get(TargetHeader), NoTarget), err == nil && resp.StatusCode == http.StatusOK
}

func (l *Load) record(target string, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if ok {
		l.traffic.Served[target]++
	} else {
		l.traffic.Failed[target]++
	}
}

// Traffic returns the counts so far.
func (l *Load) Traffic() Traffic {
	l.mu.Lock()
	defer l.mu.Unlock()
	return Traffic{Served: maps.Clone(l.traffic.Served), Failed: maps.Clone(l.traffic.Failed)}
}

// Stop waits for the requests under way, and returns the final counts.
func (l *Load) Stop() Traffic {
	l.stop()
	l.requests.Wait()
	return l.Traffic()
}
