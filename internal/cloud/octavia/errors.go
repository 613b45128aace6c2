package octavia

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2"

	"hawser.dev/hawser/internal/problem"
)

// Explain sorts an SDK error, and words it as what was being done and the cloud's own message.
func Explain(err error, doing string) *problem.Error {
	if sorted, ok := errors.AsType[*problem.Error](err); ok {
		return sorted
	}
	// The SDK's wrappers around a second login do not unwrap.
	if after, ok := errors.AsType[*gophercloud.ErrErrorAfterReauthentication](err); ok {
		return Explain(after.ErrOriginal, doing)
	}
	if failed, ok := errors.AsType[*gophercloud.ErrUnableToReauthenticate](err); ok {
		sorted := Explain(failed.ErrReauth, "log in again")
		if sorted.Kind.NeedsPerson() {
			sorted.Kind, sorted.Reason = problem.Denied, problem.ReasonAccessDenied
		}
		return sorted
	}
	reply, ok := errors.AsType[gophercloud.ErrUnexpectedResponseCode](err)
	if !ok {
		return problem.Errorf(problem.Retry, problem.ReasonCloudError, "%s: %v", doing, err)
	}
	message, own := messageOf(reply.Body)
	kind, reason := problem.Retry, problem.ReasonCloudError
	switch code := reply.Actual; {
	case code == http.StatusForbidden && strings.Contains(strings.ToLower(message), "quota"):
		kind, reason = problem.Full, problem.ReasonQuotaExceeded
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		kind, reason = problem.Denied, problem.ReasonAccessDenied
	case code == http.StatusNotFound && own:
		kind, reason = problem.Gone, problem.ReasonPoolNotFound
	case code == http.StatusConflict:
		kind = problem.Wait
	case code == http.StatusTooManyRequests:
		kind, reason = problem.Throttled, problem.ReasonThrottled
	case code == http.StatusBadRequest || code == http.StatusNotImplemented:
		kind, reason = problem.Refused, problem.ReasonTargetRefused
	}
	sorted := problem.Errorf(kind, reason, "%s: %s (HTTP %d)", doing, message, reply.Actual)
	if kind == problem.Throttled {
		seconds, _ := strconv.ParseInt(reply.ResponseHeader.Get("Retry-After"), 10, 32)
		sorted.RetryAfter = time.Duration(max(1, seconds)) * time.Second
	}
	return sorted
}

// messageOf finds the message in any of the four services' error formats. A reply in none
// of them comes from a proxy, whose 404 says nothing about whether an object exists.
func messageOf(body []byte) (message string, own bool) {
	var reply struct {
		Faultstring, Description string
		NeutronError, Error      struct{ Message string }
	}
	_ = json.Unmarshal(body, &reply) // A partial result is as good as any.
	message = cmp.Or(reply.Faultstring, reply.NeutronError.Message, reply.Error.Message, reply.Description)
	if message != "" {
		return message, true
	}
	return strings.ToValidUTF8(strings.Join(strings.Fields(string(body[:min(len(body), 200)])), " "), ""), false
}

// unconfirmed words an error that came after Octavia had accepted a write. Any kind but
// Retry would tell the engine that nothing happened, and it would forget the new member.
func unconfirmed(err error) *problem.Error {
	if err == nil {
		return nil
	}
	sorted := *Explain(err, "confirm a write")
	sorted.Kind = problem.Retry
	return &sorted
}

// discard drops a reply whose body the SDK has already read.
func discard(reply *http.Response, err error) error {
	if reply != nil {
		reply.Body.Close()
	}
	return err
}

// IsGone reports whether the service itself said that the object does not exist.
func IsGone(err error) bool { return err != nil && Explain(err, "").Kind == problem.Gone }
