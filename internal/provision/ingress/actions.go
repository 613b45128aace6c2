package ingress

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"hawser.dev/hawser/internal/lenient"
	"hawser.dev/hawser/internal/provision/guard"
	"hawser.dev/hawser/internal/provision/lookup"
	"hawser.dev/hawser/internal/provision/model"
)

// This file reads the AWS Load Balancer Controller's actions. A path names one as if it were a Service with the port
// use-annotation, and the annotation actions.NAME describes it.

// The limits of an ALB's actions.
const maxRedirectPart, maxBody, maxWeight = 128, 1024, 999

// action is a reply or a list of Services. It is empty for a path that names a Service itself.
type action struct {
	reply   model.Reply
	targets []target
}

// writtenAction is the annotation's JSON.
type writtenAction struct {
	Type                string
	RedirectConfig      writtenRedirect
	FixedResponseConfig writtenResponse
	ForwardConfig       struct {
		TargetGroups                []target
		TargetGroupStickinessConfig struct{ Enabled bool }
	}
}

type writtenRedirect struct{ StatusCode, Protocol, Host, Port, Path, Query string }

type writtenResponse struct{ StatusCode, ContentType, MessageBody string }

type target struct {
	ServiceName string
	ServicePort intstr.IntOrString
	Weight      *int32
}

func namesAction(backend networkingv1.IngressBackend) bool {
	return backend.Service != nil && backend.Service.Port.Name == "use-annotation"
}

// isAction is false for a Service that happens to have a port of that name. An action often has a Service's name.
func (b *modelBuilder) isAction(backend networkingv1.IngressBackend) bool {
	if !namesAction(backend) {
		return false
	}
	service := b.Objects.Service(b.namespace, backend.Service.Name)
	named := func(port corev1.ServicePort) bool { return port.Name == backend.Service.Port.Name }
	return service == nil || !slices.ContainsFunc(service.Spec.Ports, named)
}

func readAction(ingress *networkingv1.Ingress, name string) (written writtenAction, _ error) {
	text := subjectOf(ingress).Foreign(guard.ActionPrefix + name)
	if text == "" {
		return written, errors.New("the Ingress has no annotation of that name")
	}
	err := json.Unmarshal([]byte(text), &written)
	return written, err
}

func (b *modelBuilder) actionOf(e entry) (action, error) {
	if !b.isAction(e.Backend) || !b.Limits.Features.Has(model.Actions) {
		return action{}, nil
	}
	key := guard.ActionPrefix + e.Backend.Service.Name
	var act action
	written, err := readAction(e.ingress, e.Backend.Service.Name)
	switch {
	case err != nil:
	case written.Type == "redirect":
		act.reply, err = written.RedirectConfig.reply(b.lb.ServesHTTPS())
	case written.Type == "fixed-response":
		act.reply, err = written.FixedResponseConfig.reply()
	case written.Type == "forward":
		act.targets = written.ForwardConfig.TargetGroups
		err = checkTargets(act.targets)
	default:
		err = fmt.Errorf("the type %q is none of redirect, fixed-response and forward", written.Type)
	}
	if err != nil {
		return action{}, fmt.Errorf("%w: %s: %w", errAction, key, err)
	}
	if written.ForwardConfig.TargetGroupStickinessConfig.Enabled {
		b.report(e.ingress.Name, model.ReasonIgnored, "targetGroupStickinessConfig in %s has no effect", key)
	}
	return act, nil
}

// These are what an ALB takes in the parts of a redirect. A word such as #{host} stands for that part of the request.
var (
	redirectHost  = regexp.MustCompile(`^([A-Za-z0-9.-]|#\{host\})*$`)
	redirectPath  = regexp.MustCompile(`^(/([A-Za-z0-9_.$/~"'@:+&-]|#\{(host|path|port)\})*)?$`)
	redirectQuery = regexp.MustCompile(`^([!"$->@-~]|#\{(protocol|host|port|path|query)\})*$`)
)

func (w writtenRedirect) reply(servesHTTPS bool) (reply model.Reply, err error) {
	// The model leaves a part empty that stays as it is.
	changed := func(value, same string) string {
		if value == same {
			return ""
		}
		return value
	}
	reply = model.Reply{
		Status: map[string]int{"HTTP_301": 301, "HTTP_302": 302}[w.StatusCode],
		Scheme: strings.ToLower(changed(w.Protocol, "#{protocol}")), Host: changed(w.Host, "#{host}"),
		Path: changed(w.Path, "/#{path}"), Query: changed(w.Query, "#{query}"),
	}
	if port := changed(w.Port, "#{port}"); port != "" {
		if reply.Port, err = lenient.Int(port, 1, 65535); err != nil {
			return reply, fmt.Errorf("the port: %w", err)
		}
	}
	switch {
	case reply.Status == 0:
		return reply, fmt.Errorf("the statusCode %q is neither HTTP_301 nor HTTP_302", w.StatusCode)
	case !slices.Contains([]string{"", "http", "https"}, reply.Scheme):
		return reply, fmt.Errorf("the protocol %q is neither HTTP nor HTTPS", w.Protocol)
	case reply.Scheme == "http" && servesHTTPS:
		return reply, errors.New("an ALB does not redirect from HTTPS to HTTP")
	case !redirectHost.MatchString(reply.Host) || !redirectPath.MatchString(reply.Path) ||
		!redirectQuery.MatchString(reply.Query):
		return reply, errors.New("the host, the path or the query has a character that an ALB does not take")
	case max(len(reply.Host), len(reply.Path), len(reply.Query)) > maxRedirectPart:
		return reply, fmt.Errorf("a host, a path and a query each have at most %d characters", maxRedirectPart)
	case reply.Query != "" && reply.Host+reply.Path == "":
		return reply, errors.New("an ALB changes the query only together with the host or the path")
	}
	return reply, nil
}

var mediaTypes = []string{"text/plain", "text/css", "text/html", "application/javascript", "application/json"}

func (w writtenResponse) reply() (model.Reply, error) {
	status, err := lenient.Int(w.StatusCode, 200, 599)
	reply := model.Reply{Status: status, MediaType: cmp.Or(w.ContentType, mediaTypes[0]), Body: w.MessageBody}
	switch {
	case err != nil || reply.IsRedirect():
		return reply, fmt.Errorf("the statusCode %q is not of the form 2XX, 4XX or 5XX", w.StatusCode)
	case !slices.Contains(mediaTypes, reply.MediaType):
		return reply, fmt.Errorf("the contentType %q is none of %s", reply.MediaType, strings.Join(mediaTypes, ", "))
	case len(reply.Body) > maxBody:
		return reply, fmt.Errorf("the messageBody has more than %d characters", maxBody)
	}
	return reply, nil
}

func (t target) weight() int32 { return ptr.Deref(t.Weight, 1) }

func checkTargets(targets []target) error {
	switch {
	case len(targets) == 0 || slices.ContainsFunc(targets, func(t target) bool { return t.ServiceName == "" }):
		return errors.New("Hawser forwards only to target groups of its own; name a Service in each of targetGroups")
	case slices.ContainsFunc(targets, func(t target) bool { return t.weight() < 0 || t.weight() > maxWeight }):
		return fmt.Errorf("a weight is a number from 0 to %d", maxWeight)
	}
	return nil
}

// listenerOn returns the only listener that has the action, or "" for all. A redirect is left out where it would lead
// to itself, so that one to HTTPS can be followed by the rule that serves the same path there.
func (a action) listenerOn(lb *model.LoadBalancer) (key string, applies bool) {
	if !a.reply.IsRedirect() || a.reply.Host+a.reply.Path != "" {
		return "", true
	}
	all := lb.HTTPListeners()
	others := slices.DeleteFunc(slices.Clone(all), func(l model.Listener) bool {
		sameScheme := a.reply.Scheme == "" || (a.reply.Scheme == "https") == l.TLS
		return sameScheme && cmp.Or(a.reply.Port, l.Port) == l.Port
	})
	if len(others) == 1 && len(all) > 1 {
		return others[0].Key(), true
	}
	return "", len(others) > 0
}

// forward returns the backend that divides a path's requests among Services.
func (b *modelBuilder) forward(e entry, targets []target) (model.Backend, error) {
	var shares []model.Share
	for _, t := range targets {
		pool, err := b.poolOf(e.ingress.Name, model.HTTP, t.ServiceName, t.ServicePort.String())
		if err == nil {
			shares = lookup.AddShare(shares, pool, t.weight())
		} else if t.weight() > 0 {
			return model.Backend{}, err
		}
	}
	if !slices.ContainsFunc(shares, func(s model.Share) bool { return s.Weight > 0 }) {
		return model.Backend{}, fmt.Errorf("%w: no Service has a weight", errAction)
	}
	pool, err := b.finder.Split(model.HTTP, shares, e.ingress.Name, e.Backend.Service.Name)
	if err != nil {
		return model.Backend{}, err
	}
	b.pools.Add(pool)
	return model.Backend{Pool: pool.Key}, nil
}
