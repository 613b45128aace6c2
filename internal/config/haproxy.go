package config

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"hawser.dev/hawser/internal/cloud/haproxy/socket"
)

// UnixPrefix marks a node's address as the path of a Unix socket.
const UnixPrefix = "unix:"

// HAProxy is a set of HAProxies that have the same backends.
type HAProxy struct {
	// Nodes has the Runtime API of each, as HOST:PORT or unix:PATH.
	Nodes []string `json:"nodes"`
	// TLSSecret names a Secret in Hawser's namespace, with ca.crt, tls.crt and tls.key.
	TLSSecret string `json:"tls-secret"`
	// TLSServerName is what the nodes' certificates name, if that is not their addresses.
	TLSServerName string `json:"tls-server-name"`
	// PlainTCP allows a connection that anyone on the way could use to control HAProxy.
	PlainTCP bool `json:"plain-tcp"`
	// IPFamily is that of the servers.
	IPFamily string `json:"ip-family"`
	// Networks say which address of a node to use, if it has several.
	Networks []string `json:"networks"`
	// ServerOptions follow each server's address. HAProxy applies no default-server to a server that is added later.
	ServerOptions string                    `json:"server-options"`
	Backends      map[string]HAProxyBackend `json:"backends"`
}

// HAProxyBackend has the settings of one backend.
type HAProxyBackend struct {
	// ServerOptions follow those of the set.
	ServerOptions string `json:"server-options"`
}

// defaultServerOptions have a new server pass its two checks within a second.
const defaultServerOptions = "check inter 2s fastinter 500ms downinter 500ms"

// OptionsFor returns all options of a backend's servers. Of two that conflict, HAProxy takes the later.
func (h HAProxy) OptionsFor(backend string) string {
	return oneLine(defaultServerOptions + " " + h.ServerOptions + " " + h.Backends[backend].ServerOptions)
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// Ranges returns the Networks, which have been checked.
func (h HAProxy) Ranges() (ranges []netip.Prefix) {
	for _, network := range h.Networks {
		ranges = append(ranges, netip.MustParsePrefix(network))
	}
	return ranges
}

func (h HAProxy) validate(name string) error {
	place := "haproxy." + name
	errs := []error{h.validateNodes(place), validateServerOptions(place, h.ServerOptions)}
	if !socket.IsName(name) {
		errs = append(errs, fmt.Errorf("haproxy has the name %q; use only letters, digits and _.:-", name))
	}
	if !slices.Contains([]string{"", "IPv4", "IPv6"}, h.IPFamily) {
		errs = append(errs, fmt.Errorf("%s.ip-family is %q; write IPv4 or IPv6", place, h.IPFamily))
	}
	for _, network := range h.Networks {
		if _, err := netip.ParsePrefix(network); err != nil {
			errs = append(errs, fmt.Errorf("%s.networks has %q; write a range such as 10.0.0.0/16", place, network))
		}
	}
	for _, backend := range slices.Sorted(maps.Keys(h.Backends)) {
		errs = append(errs, validateServerOptions(place+".backends."+backend, h.Backends[backend].ServerOptions))
	}
	return errors.Join(errs...)
}

func (h HAProxy) validateNodes(place string) error {
	switch {
	case len(h.Nodes) == 0:
		return fmt.Errorf("%s.nodes is empty; list each HAProxy's own address, as HOST:PORT or unix:PATH", place)
	case h.PlainTCP && h.TLSSecret != "":
		return fmt.Errorf("%s has both tls-secret and plain-tcp; keep one", place)
	}
	for i, node := range h.Nodes {
		host, digits, _ := net.SplitHostPort(node)
		port, _ := strconv.ParseUint(digits, 10, 16)
		switch {
		case slices.Contains(h.Nodes[:i], node):
			return fmt.Errorf("%s.nodes has %s twice; list each HAProxy's own address", place, node)
		case strings.HasPrefix(node, UnixPrefix+"/"):
		case host == "" || port == 0 || strings.HasPrefix(node, UnixPrefix):
			return fmt.Errorf("%s.nodes has %q; write HOST:PORT, or unix:PATH with a full path", place, node)
		case h.TLSSecret == "" && !h.PlainTCP:
			return fmt.Errorf("%s needs a tls-secret to reach %s, since that socket gives full control of HAProxy; "+
				"to go without on a network that you trust, set plain-tcp: true", place, node)
		}
	}
	return nil
}

// ownOptions would undo what Hawser sets, or cannot be the same for all servers.
var ownOptions = []string{"weight", "no-check", "track", "disabled", "enabled", "id", "guid", "cookie"}

func validateServerOptions(place, options string) error {
	if !socket.IsOptions(oneLine(options)) {
		return fmt.Errorf("%s.server-options is %q; write plain words, with no quote, comment, variable or semicolon",
			place, options)
	}
	for option := range strings.FieldsSeq(options) {
		if slices.Contains(ownOptions, option) {
			return fmt.Errorf("%s.server-options has %s; remove it, since Hawser names, weighs and checks each server",
				place, option)
		}
	}
	return nil
}
