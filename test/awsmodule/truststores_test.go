//go:build awsmodule

package awsmodule

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// trustStores stands in for the part of the load balancers' API that moto lacks: trust stores, and a listener's
// mutual authentication. It keeps what it is told, and refuses only to delete a store that a listener has.
type trustStores struct {
	mu sync.Mutex
	// stores has the request that made each, and listeners the last one with its mutual authentication, by their ARNs.
	stores, listeners map[string]url.Values
}

const (
	trustStoreARN = "arn:aws:elasticloadbalancing:eu-west-1:123456789012:truststore/%s/0123456789abcdef"
	mutual        = "MutualAuthentication"
)

var listenerARN = regexp.MustCompile(`<ListenerArn>([^<]+)</ListenerArn>`)

func newTrustStores() *trustStores {
	return &trustStores{stores: map[string]url.Values{}, listeners: map[string]url.Values{}}
}

// before answers in the place of moto. see gets the requests that moto does not.
func (s *trustStores) before(moto http.Handler, see func(*http.Request, []byte)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // A killed client gets no reply anyway.
		r.Body = io.NopCloser(bytes.NewReader(body))
		form, _ := url.ParseQuery(string(body))
		action := form.Get("Action")
		switch {
		case strings.Contains(action, "TrustStore") || strings.Contains(form.Get("ResourceArns.member.1"), ":truststore/"):
			see(r, body)
			if result, refusal := s.answer(form); refusal != "" {
				w.WriteHeader(http.StatusBadRequest)
				fmt.Fprintf(w, "<ErrorResponse><Error><Code>%s</Code></Error></ErrorResponse>", refusal)
			} else {
				fmt.Fprintf(w, "<%[1]sResponse><%[1]sResult>%s</%[1]sResult></%[1]sResponse>", action, result)
			}
		case strings.HasSuffix(action, "Listener") || action == "DescribeListeners":
			reply := httptest.NewRecorder()
			moto.ServeHTTP(reply, r)
			w.WriteHeader(reply.Code)
			_, _ = io.WriteString(w, s.withMutual(form, reply.Body.String()))
		default:
			moto.ServeHTTP(w, r)
		}
	})
}

func (s *trustStores) answer(form url.Values) (result, refusal string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	describe := func(arn string) string {
		return fmt.Sprintf("<member><Name>%s</Name><TrustStoreArn>%s</TrustStoreArn><Status>ACTIVE</Status></member>",
			s.stores[arn].Get("Name"), arn)
	}
	switch form.Get("Action") {
	case "CreateTrustStore":
		arn := fmt.Sprintf(trustStoreARN, form.Get("Name"))
		s.stores[arn] = form
		return "<TrustStores>" + describe(arn) + "</TrustStores>", ""
	case "DescribeTrustStores":
		asked := form.Get("TrustStoreArns.member.1") + form.Get("Names.member.1")
		for arn, store := range s.stores {
			if asked == "" || asked == arn || asked == store.Get("Name") {
				result += describe(arn)
			}
		}
		if asked != "" && result == "" {
			return "", "TrustStoreNotFound"
		}
		return "<TrustStores>" + result + "</TrustStores>", ""
	case "DescribeTags":
		store := s.stores[form.Get("ResourceArns.member.1")]
		for i := 1; store.Has(fmt.Sprintf("Tags.member.%d.Key", i)); i++ {
			tag := fmt.Sprint("Tags.member.", i)
			result += "<member><Key>" + store.Get(
				tag+".Key",
			) + "</Key><Value>" + store.Get(
				tag+".Value",
			) + "</Value></member>"
		}
		return "<TagDescriptions><member><Tags>" + result + "</Tags></member></TagDescriptions>", ""
	case "DeleteTrustStore":
		for _, l := range s.listeners {
			if l.Get(mutual+".TrustStoreArn") == form.Get("TrustStoreArn") {
				return "", "TrustStoreInUse"
			}
		}
		delete(s.stores, form.Get("TrustStoreArn"))
	}
	return "", ""
}

// withMutual notes a request's mutual authentication, and puts that of each listener into the reply.
func (s *trustStores) withMutual(form url.Values, reply string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if form.Get("Action") == "DeleteListener" {
		delete(s.listeners, form.Get("ListenerArn"))
	}
	return listenerARN.ReplaceAllStringFunc(reply, func(element string) string {
		arn := listenerARN.FindStringSubmatch(element)[1]
		if form.Has(mutual + ".Mode") {
			s.listeners[arn] = form
		}
		fields := ""
		for _, key := range slices.Sorted(maps.Keys(s.listeners[arn])) {
			if field, is := strings.CutPrefix(key, mutual+"."); is {
				fields += fmt.Sprintf("<%[1]s>%s</%[1]s>", field, s.listeners[arn].Get(key))
			}
		}
		if fields == "" {
			return element
		}
		return fmt.Sprintf("%s<%[2]s>%s</%[2]s>", element, mutual, fields)
	})
}

// bundles returns the key in S3 from which each store was made, by its ARN.
func (s *trustStores) bundles() map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	keys := map[string]string{}
	for arn, store := range s.stores {
		keys[arn] = store.Get("CaCertificatesBundleS3Key")
	}
	return keys
}
