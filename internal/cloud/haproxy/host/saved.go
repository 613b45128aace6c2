package host

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"hawser.dev/hawser/internal/cloud/haproxy/socket"
)

// formatVersion is that of servers.json. Every release opens the samples in testdata.
const formatVersion = 1

// saved is what servers.json has.
type saved struct {
	FormatVersion int            `json:"formatVersion"`
	Backends      []savedBackend `json:"backends"`
}

type savedBackend struct {
	Name string `json:"name"`
	// Options are those of each cluster's servers.
	Options map[socket.Owner]string `json:"options"`
	Servers []savedServer           `json:"servers"`
	// States and OtherStates are HAProxy's own lines about these servers and about the rest. They are there only if
	// one of these is not plainly up, since HAProxy starts a server from its configuration as up.
	States      []string `json:"states,omitempty"`
	OtherStates []string `json:"otherStates,omitempty"`
	// MissingSince is set while HAProxy has no such backend.
	MissingSince time.Time `json:"missingSince,omitzero"`
}

type savedServer struct {
	Owner   socket.Owner   `json:"owner"`
	Address netip.AddrPort `json:"address"`
	Weight  int            `json:"weight"`
	// ID is 0 if HAProxy may choose it.
	ID int `json:"id,omitempty"`
}

func (h Host) savedPath() string { return filepath.Join(h.Dir, "servers.json") }

// Save stores the servers that Hawser has added, for the next start.
func (h Host) Save(ctx context.Context) error {
	_, err := h.save(ctx)
	return err
}

func (h Host) save(ctx context.Context) (saved, error) {
	servers, err := h.ask(ctx)
	if errors.Is(err, socket.ErrReloaded) {
		servers, err = h.ask(ctx)
	}
	if err != nil {
		return saved{}, fmt.Errorf("cannot ask HAProxy for its servers: %w; --socket has to name its `stats socket`, "+
			"with `level admin`", err)
	}
	data, err := json.MarshalIndent(servers, "", "  ")
	if old, _ := os.ReadFile(h.savedPath()); err != nil || bytes.Equal(old, data) {
		return servers, err
	}
	if err := os.MkdirAll(h.Dir, 0o700); err != nil {
		return saved{}, err
	}
	return servers, renameio.WriteFile(h.savedPath(), data, private)
}

func (h Host) ask(ctx context.Context) (saved, error) {
	conn, err := (&net.Dialer{Timeout: socket.Patience}).DialContext(ctx, "unix", h.Socket)
	if err != nil {
		return saved{}, err
	}
	session, err := socket.Open(ctx, conn)
	if err != nil {
		return saved{}, err
	}
	defer session.Close()
	servers, err := session.Servers(ctx, "")
	if err != nil {
		return saved{}, err
	}
	all := saved{FormatVersion: formatVersion}
	// HAProxy lists one backend after the other.
	for len(servers) > 0 {
		end := slices.IndexFunc(servers, func(s socket.Server) bool { return s.Backend != servers[0].Backend })
		if end < 0 {
			end = len(servers)
		}
		backend, err := askAbout(ctx, session, servers[:end])
		if err != nil {
			return saved{}, err
		}
		if len(backend.Servers) > 0 {
			all.Backends = append(all.Backends, backend)
		}
		servers = servers[end:]
	}
	present, err := session.Backends(ctx)
	all.Backends = append(all.Backends, h.missingFrom(present)...)
	return all, err
}

// missingKeptFor is time enough to mend a slip in the configuration. Later on, the addresses may be others'.
const missingKeptFor = 10 * time.Minute

// missingFrom returns the saved backends that HAProxy has lately lost, so that they come back with their servers.
func (h Host) missingFrom(present []string) (missing []savedBackend) {
	old, _ := h.load() // A file that cannot be read is about to be replaced.
	for _, backend := range old.Backends {
		if backend.MissingSince.IsZero() {
			backend.MissingSince = time.Now()
		}
		if !slices.Contains(present, backend.Name) && time.Since(backend.MissingSince) < missingKeptFor {
			missing = append(missing, backend)
		}
	}
	return missing
}

func askAbout(ctx context.Context, session *socket.Session, servers []socket.Server) (savedBackend, error) {
	backend := savedBackend{Name: servers[0].Backend, Options: map[socket.Owner]string{}}
	plain := true
	for _, server := range servers {
		owner := server.Owner()
		if owner == "" {
			backend.OtherStates = append(backend.OtherStates, server.Line)
		}
		if owner == "" || server.Leaving() {
			continue
		}
		if _, known := backend.Options[owner]; !known {
			options, err := session.Variables(ctx, owner.OptionsVariable(backend.Name))
			if err != nil {
				return backend, err
			}
			backend.Options[owner] = options[0]
		}
		// Without its options it might, for one, be sent in plain text what should be encrypted.
		if backend.Options[owner] == "" {
			return backend, fmt.Errorf("it does not tell the options of %s/%s", backend.Name, server.Name)
		}
		backend.Servers = append(backend.Servers, savedServer{owner, server.Address, server.Weight, server.ChosenID()})
		backend.States = append(backend.States, server.State())
		plain = plain && server.InService()
	}
	if plain {
		backend.States, backend.OtherStates = nil, nil
	}
	return backend, backend.validate()
}

// load returns no servers if none were ever saved.
func (h Host) load() (saved, error) {
	data, err := os.ReadFile(h.savedPath())
	if errors.Is(err, fs.ErrNotExist) {
		return saved{}, nil
	}
	var all saved
	if err == nil {
		err = json.Unmarshal(data, &all)
	}
	if all.FormatVersion > formatVersion {
		err = fmt.Errorf("it has format %d, of a later hawser; install that one on this machine", all.FormatVersion)
	}
	for _, backend := range all.Backends {
		err = errors.Join(err, backend.validate())
	}
	if err != nil {
		return saved{}, fmt.Errorf("%s: %w", h.savedPath(), err)
	}
	return all, nil
}

// validate keeps whoever can write to the socket from writing the configuration, which root runs.
func (b savedBackend) validate() error {
	sound := socket.IsName(b.Name)
	for owner, options := range b.Options {
		sound = sound && socket.IsName(string(owner)) && socket.IsOptions(options)
	}
	for _, server := range b.Servers {
		sound = sound && b.Options[server.Owner] != "" && server.Address.IsValid() && server.Address.Addr().Zone() == ""
	}
	if !sound || strings.Contains(strings.Join(slices.Concat(b.States, b.OtherStates), " "), "\n") {
		return fmt.Errorf("backend %q has servers or options that Hawser cannot have written", b.Name)
	}
	return nil
}
