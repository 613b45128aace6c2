//go:build openstack

package openstack

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"

	"hawser.dev/hawser/test/certs"
	"hawser.dev/hawser/test/sandbox"
)

// secureService makes a ClusterIP Service whose pod takes only TLS, and answers with the protocol that it got.
func (w *world) secureService(name, appProtocol string) {
	service := sandbox.Service(w.Namespace, name)
	service.Spec.Ports[0].AppProtocol = &appProtocol
	service.Annotations = map[string]string{"hawser.dev/monitor-path": "/ready"}
	w.Put(service)
	chain := certs.Issue(w.T, "pod.test", certs.ECDSASEC1)
	pair, err := tls.X509KeyPair(chain.Leaf, chain.Key)
	w.Must(err)
	w.startPodWith(sandbox.Pod(w.Namespace, name, name), &http.Server{
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{pair}}, ErrorLog: log.New(io.Discard, "", 0),
		Handler: http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) { fmt.Fprint(rw, name, " ", r.Proto) }),
	})
}
