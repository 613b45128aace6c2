package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"hawser.dev/hawser/internal/provision/expression"
	"hawser.dev/hawser/internal/provision/model"
)

// checkFilters refuses all that a rule can ask for, other than a redirect, a rewrite or backends.
func checkFilters(rule gatewayv1.HTTPRouteRule) error {
	for _, filter := range rule.Filters {
		redirects := filter.Type == gatewayv1.HTTPRouteFilterRequestRedirect && filter.RequestRedirect != nil
		rewrites := filter.Type == gatewayv1.HTTPRouteFilterURLRewrite && filter.URLRewrite != nil
		if !redirects && !rewrites {
			return fmt.Errorf("the filter %s is not supported", filter.Type)
		}
	}
	for _, backend := range rule.BackendRefs {
		if len(backend.Filters) > 0 {
			return fmt.Errorf("the backend %s has filters, which are not supported", backend.Name)
		}
	}
	if rule.Retry != nil {
		return errors.New("retry is not supported")
	}
	return nil
}

// checkPersistence refuses a rule that asks for more than the cookie that the cloud sets.
func (d *describer) checkPersistence(a *attachedRoute, rule gatewayv1.HTTPRouteRule) error {
	switch asked := rule.SessionPersistence; {
	case asked == nil:
		return nil
	case ptr.Deref(asked.Type, gatewayv1.CookieBasedSessionPersistence) != gatewayv1.CookieBasedSessionPersistence:
		return errors.New("sessionPersistence is supported only by a cookie")
	case asked.AbsoluteTimeout != nil:
		return errors.New("the absoluteTimeout of sessionPersistence is not supported")
	case asked.SessionName != nil:
		a.addNote("the session's cookie has the name that the cloud gives it")
	}
	return d.limits.Features.Require(model.CookieAffinity)
}

// redirectOf returns nil for a rule that does not redirect.
func redirectOf(rule gatewayv1.HTTPRouteRule) *gatewayv1.HTTPRequestRedirectFilter {
	for _, filter := range rule.Filters {
		if filter.RequestRedirect != nil {
			return filter.RequestRedirect
		}
	}
	return nil
}

// redirectOn fills in what a redirect leaves to its listener.
func redirectOn(l *listener, written gatewayv1.HTTPRequestRedirectFilter) action {
	reply := model.Reply{
		Status: ptr.Deref(written.StatusCode, http.StatusFound), Host: string(ptr.Deref(written.Hostname, "")),
		Scheme: strings.ToLower(string(l.Protocol)), Port: int(l.Port),
	}
	if written.Scheme != nil {
		reply.Scheme, reply.Port = *written.Scheme, map[string]int{"http": 80, "https": 443}[*written.Scheme]
	}
	if written.Port != nil {
		reply.Port = int(*written.Port)
	}
	if path := written.Path; path != nil {
		reply.Path = ptr.Deref(path.ReplaceFullPath, "")
		if !strings.HasPrefix(reply.Path, "/") {
			return action{refusal: errors.New("a redirect's path has to be a ReplaceFullPath that starts with /")}
		}
	}
	if !reply.IsRedirect() || reply.Port == 0 {
		return action{refusal: errors.New("a redirect has the scheme http or https, and a status from 301 to 308")}
	}
	return action{redirect: reply}
}

// rewriteOf returns what a rule changes in the requests of one of its matches.
func (d *describer) rewriteOf(rule gatewayv1.HTTPRouteRule, match model.Match) (rewrite model.Rewrite, _ error) {
	for _, filter := range rule.Filters {
		written := ptr.Deref(filter.URLRewrite, gatewayv1.HTTPURLRewriteFilter{})
		if written.Hostname != nil {
			if err := d.limits.Features.Require(model.HostRewrites); err != nil {
				return model.Rewrite{}, err
			}
			rewrite.Host = string(*written.Hostname)
		}
		if written.Path != nil {
			path, err := pathRewriteOf(*written.Path, match)
			if err := cmp.Or(d.limits.Features.Require(model.PathRewrites), err); err != nil {
				return model.Rewrite{}, fmt.Errorf("the filter URLRewrite: %w", err)
			}
			rewrite.Regex, rewrite.Replace = path.Regex, path.Replace
		}
	}
	return rewrite, nil
}

func pathRewriteOf(written gatewayv1.HTTPPathModifier, match model.Match) (expression.Rewrite, error) {
	switch {
	case written.Type == gatewayv1.FullPathHTTPPathModifier:
		return expression.ReplacePath(ptr.Deref(written.ReplaceFullPath, ""))
	case written.Type == gatewayv1.PrefixMatchHTTPPathModifier && match.Type == model.PathPrefix:
		return expression.ReplacePrefix(match.Path, ptr.Deref(written.ReplacePrefixMatch, ""))
	}
	return expression.Rewrite{}, errors.New(
		"use ReplaceFullPath, or ReplacePrefixMatch with a match of the type PathPrefix",
	)
}
