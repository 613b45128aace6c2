//go:build openstack && clients

package openstack

import (
	"fmt"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"

	"hawser.dev/hawser/test/proc"
	"hawser.dev/hawser/test/provision/scene"
)

// zone is a DNS server for example.com that takes updates by RFC 2136.
type zone struct {
	address string

	mu      sync.Mutex
	records []dns.RR
	// withdrawn has the name of each address record that was ever removed.
	withdrawn []string
}

func (z *zone) ServeDNS(out dns.ResponseWriter, request *dns.Msg) {
	z.mu.Lock()
	defer z.mu.Unlock()
	reply, question := new(dns.Msg).SetReply(request), request.Question[0]
	reply.Authoritative = true
	switch {
	case request.Opcode == dns.OpcodeUpdate:
		for _, change := range request.Ns {
			z.update(change)
		}
	case question.Qtype == dns.TypeAXFR:
		soa, _ := dns.NewRR("example.com. 1 SOA ns.example.com. owner.example.com. 1 1 1 1 1")
		reply.Answer = slices.Concat([]dns.RR{soa}, z.records, []dns.RR{soa})
	default:
		reply.Answer = slices.DeleteFunc(slices.Clone(z.records), func(record dns.RR) bool {
			return record.Header().Name != question.Name || record.Header().Rrtype != question.Qtype
		})
	}
	_ = out.WriteMsg(reply)
}

func (z *zone) update(change dns.RR) {
	header := change.Header()
	removes := header.Class == dns.ClassNONE
	header.Class = dns.ClassINET
	z.records = slices.DeleteFunc(z.records, func(record dns.RR) bool { return dns.IsDuplicate(record, change) })
	if !removes {
		z.records = append(z.records, change)
	} else if header.Rrtype == dns.TypeA {
		z.withdrawn = append(z.withdrawn, header.Name)
	}
}

func (z *zone) everWithdrawn() []string {
	z.mu.Lock()
	defer z.mu.Unlock()
	return slices.Clone(z.withdrawn)
}

// runExternalDNS has it keep a new zone, looking every second, and deleting the records that nothing asks for.
func (w *world) runExternalDNS() *zone {
	port := w.freePort()
	z := &zone{address: proc.Loopback(port)}
	stream, err := net.Listen("tcp", z.address)
	w.Must(err)
	datagrams, err := net.ListenPacket("udp", z.address)
	w.Must(err)
	for _, server := range []*dns.Server{{Listener: stream}, {PacketConn: datagrams}} {
		server.Handler = z
		server.MsgAcceptFunc = func(dns.Header) dns.MsgAcceptAction { return dns.MsgAccept } // The default refuses updates.
		go server.ActivateAndServe()                                                         //nolint:errcheck // It ends with the test.
		w.Cleanup(func() { _ = server.Shutdown() })
	}
	w.run("external-dns", nil, "--kubeconfig="+w.Cluster.Kubeconfig, "--metrics-address="+proc.Loopback(w.freePort()),
		"--source=ingress", "--source=gateway-httproute", "--policy=sync", "--interval=1s", "--txt-owner-id=test",
		"--provider=rfc2136", "--rfc2136-host=127.0.0.1", fmt.Sprint("--rfc2136-port=", port),
		"--rfc2136-zone=example.com", "--rfc2136-insecure", "--rfc2136-tsig-axfr")
	return z
}

// resolve waits until a host has so many addresses, none of which is one of not. It returns them.
func (w *world) resolve(z *zone, host string, count int, not ...string) (addresses []string) {
	w.Helper()
	w.Eventually(func() error {
		reply, err := dns.Exchange(new(dns.Msg).SetQuestion(dns.Fqdn(host), dns.TypeA), z.address)
		if err != nil {
			return err
		}
		addresses = nil
		for _, record := range reply.Answer {
			if address := dns.Field(record, 1); !slices.Contains(not, address) {
				addresses = append(addresses, address)
			}
		}
		return scene.Equal(fmt.Sprint("addresses of ", host, " in ", reply.Answer),
			[]int{len(addresses), len(reply.Answer)}, []int{count, count})
	})
	return addresses
}

// firstVisit sends one request as soon as a host has an address, and expects an answer.
func (w *world) firstVisit(z *zone, host, want string, not ...string) visitor {
	w.Helper()
	v := visitor{address: w.resolve(z, host, 1, not...)[0]}
	w.Must(scene.Equal("the first request to "+host, v.get(w.Context(), "http://"+host+"/"), want))
	return v
}

func TestClientExternalDNSFollowsAnIngress(t *testing.T) {
	w, _ := newClientWorld(t)
	z := w.runExternalDNS()
	w.app("shop")
	w.Ingress("shop", nil, "shop.example.com Prefix / shop")
	w.Start()
	public := w.firstVisit(z, "shop.example.com", "shop")

	t.Log("the record follows to a new address")
	w.Annotate("shop", map[string]any{scene.Legacy + "internal": "true"})
	w.Approve("shop", "")
	w.firstVisit(z, "shop.example.com", "shop", public.address)

	w.Delete("shop")
	w.resolve(z, "shop.example.com", 0)
	w.Gone("shop")
}

func TestClientExternalDNSKeepsARoutesRecordWhileItServes(t *testing.T) {
	w, _ := newClientWorld(t)
	z := w.runExternalDNS()
	w.ServeGateways()
	w.app("stable")
	w.app("canary")
	w.Gateway("edge", "{name: http, protocol: HTTP, port: 80}")
	route := func(name string, stable, canary int) {
		w.ApplyAPI("HTTPRoute", name, fmt.Sprintf(`{parentRefs: [{name: edge}], hostnames: [%s.example.com],
			rules: [{backendRefs: [{name: stable, port: 80, weight: %d}, {name: canary, port: 80, weight: %d}]}]}`,
			name, stable, canary))
		w.HasCondition("HTTPRoute", name, "Accepted=True")
	}
	w.Start()
	route("shop", 100, 0)
	v := w.firstVisit(z, "shop.example.com", "stable")
	stop := w.keepVisiting(v, shop)

	t.Log("a canary's step, in a cloud that takes longer than external-dns does")
	w.watch(func(_ string, forward func()) {
		time.Sleep(4 * time.Second)
		forward()
	})
	route("shop", 0, 100)
	w.watch(nil)
	w.Must(scene.Equal("records withdrawn for a step", z.everWithdrawn(), "[]"))

	t.Log("a mistake in the Gateway, which goes on serving")
	w.PatchAPI("Gateway", "edge", `[{"op": "add", "path": "/spec/addresses",
		"value": [{"type": "Hostname", "value": "edge.example.com"}]}]`)
	w.HasCondition("Gateway", "edge", "Accepted=False")
	time.Sleep(4 * time.Second)
	w.Must(scene.Equal("records withdrawn for a mistake", z.everWithdrawn(), "[]"))
	w.PatchAPI("Gateway", "edge", `[{"op": "remove", "path": "/spec/addresses"}]`)

	t.Log("another route comes and goes")
	route("blog", 100, 0)
	w.Must(scene.Equal("its address", w.resolve(z, "blog.example.com", 1), []string{v.address}))
	w.reaches(v, map[string]string{"http://blog.example.com/": "stable"})
	w.DeleteAPI("HTTPRoute", "blog")
	w.resolve(z, "blog.example.com", 0)
	stop()

	w.destroyGateway("edge")
	w.resolve(z, "shop.example.com", 0)
}
