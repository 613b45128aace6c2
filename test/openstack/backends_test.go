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
// It returns the pod's certificate, which is for pod.test. appProtocol may be empty.
func (w *world) secureService(name, appProtocol string) certs.Chain {
	service := sandbox.Service(w.Namespace, name)
	if appProtocol != "" {
		service.Spec.Ports[0].AppProtocol = &appProtocol
	}
	service.Annotations = map[string]string{"hawser.dev/monitor-path": "/ready"}
	w.Put(service)
	chain := certs.Issue(w.T, "pod.test", certs.ECDSASEC1)
	pair, err := tls.X509KeyPair(chain.Secret()["tls.crt"], chain.Key)
	w.Must(err)
	w.startPodWith(sandbox.Pod(w.Namespace, name, name), &http.Server{
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{pair}}, ErrorLog: log.New(io.Discard, "", 0),
		Handler: http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) { fmt.Fprint(rw, name, " ", r.Proto) }),
	})
	return chain
}
