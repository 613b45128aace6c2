//go:build awsmodule

package awsmodule

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strconv"
)

// Only an expression starts with ^, so that tells one from a plain value on the way back.
var storedExpression = regexp.MustCompile(`<Values>(\s*<member>\^[^<]*</member>\s*)</Values>`)

// refusingToDeleteNamedGroups answers as EC2 does, and moto does not, when a rule still names the group to be deleted.
func refusingToDeleteNamedGroups(moto http.Handler, isNamed func(group string) bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // A killed client gets no reply anyway.
		r.Body = io.NopCloser(bytes.NewReader(body))
		form, _ := url.ParseQuery(string(body))
		if form.Get("Action") != "DeleteSecurityGroup" || !isNamed(form.Get("GroupId")) {
			moto.ServeHTTP(w, r)
			return
		}
		w.WriteHeader(http.StatusBadRequest)
		_, _ = io.WriteString(w, "<Response><Errors><Error><Code>DependencyViolation</Code>"+
			"<Message>the group has a dependent object</Message></Error></Errors></Response>")
	})
}

// withExpressions fronts moto, which fails on a rule's RegexValues. It has moto keep them as plain values,
// unchecked. see gets each request.
func withExpressions(moto string, see func(*http.Request, []byte)) http.Handler {
	return &httputil.ReverseProxy{
		ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "http", Host: moto})
			body, _ := io.ReadAll(r.In.Body) // A killed client gets no reply anyway.
			see(r.In, body)
			body = bytes.ReplaceAll(body, []byte("Config.RegexValues"), []byte("Config.Values"))
			if bytes.Contains(body, []byte("Action=ModifyListener&")) {
				// moto creates a TLS listener, and then refuses a change that restates its protocol.
				body = bytes.Replace(body, []byte("&Protocol=TLS&"), []byte("&"), 1)
			}
			r.Out.Body, r.Out.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		},
		ModifyResponse: func(r *http.Response) error {
			body, err := io.ReadAll(r.Body)
			r.Body.Close()
			body = storedExpression.ReplaceAll(body, []byte("<RegexValues>${1}</RegexValues>"))
			r.Body = io.NopCloser(bytes.NewReader(body))
			r.Header.Set("Content-Length", strconv.Itoa(len(body)))
			return err
		},
	}
}
