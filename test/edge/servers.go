package edge

import (
	"context"
	"encoding/csv"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Server is a row of `show stat`. Hawser reads another command, so this is a second opinion.
type Server struct{ Backend, Name, Address, Status, Weight string }

// Servers returns those of a backend, or of all for "".
func Servers(ctx context.Context, path, backend string) (servers []Server, _ error) {
	reply, err := Ask(ctx, path, "show stat -1 4 -1")
	if err != nil {
		return nil, err
	}
	rows, err := csv.NewReader(strings.NewReader(strings.TrimPrefix(reply, "# "))).ReadAll()
	if err != nil || len(rows) == 0 {
		return nil, fmt.Errorf("show stat answers %.100q: %w", reply, err)
	}
	for _, row := range rows[1:] {
		field := func(name string) string { return row[slices.Index(rows[0], name)] }
		if backend == "" || field("pxname") == backend {
			servers = append(
				servers,
				Server{field("pxname"), field("svname"), field("addr"), field("status"), field("weight")},
			)
		}
	}
	return servers, nil
}

// Statuses returns the first word of each server's status, by its address.
func Statuses(ctx context.Context, path, backend string) (map[string]string, error) {
	servers, err := Servers(ctx, path, backend)
	statuses := map[string]string{}
	for _, s := range servers {
		word, _, _ := strings.Cut(s.Status, " ")
		statuses[s.Address] = strings.TrimSpace(statuses[s.Address] + " " + word)
	}
	return statuses, err
}

// Serves returns an error unless a backend has one server at each of these addresses, all of them up, and no other.
func Serves(ctx context.Context, path, backend string, addresses ...string) error {
	want := map[string]string{}
	for _, address := range addresses {
		want[address] = "UP"
	}
	got, err := Statuses(ctx, path, backend)
	if err == nil && !maps.Equal(got, want) {
		return fmt.Errorf("backend %s has %v, want %v", backend, got, want)
	}
	return err
}
