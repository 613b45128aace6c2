package aws

import (
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"
	"unicode"

	"github.com/aws/smithy-go"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/problem"
)

const (
	codeNotFound   = "TargetGroupNotFound"
	codeValidation = "ValidationError"
)

func code(err error) string {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return api.ErrorCode()
	}
	return ""
}

// messageOf returns AWS's own message.
// It leaves out the request's ID and socket, which would make each repeat look new.
func messageOf(err error) string {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return strings.TrimSuffix(api.ErrorCode()+": "+api.ErrorMessage(), ".")
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op + ": " + op.Err.Error()
	}
	return err.Error()
}

// The services spell each of these errors in several ways.
var (
	forbiddenCodes = []string{"AccessDenied", "AccessDeniedException", "UnauthorizedOperation"}
	throttledCodes = []string{
		"Throttling", "ThrottlingException", "RequestLimitExceeded", "RequestThrottled", "TooManyRequestsException",
	}
	badCredentialsCodes = []string{
		"InvalidClientTokenId", "SignatureDoesNotMatch", "ExpiredToken", "UnrecognizedClientException", "AuthFailure",
	}
)

func forbidden(err error) bool { return slices.Contains(forbiddenCodes, code(err)) }
func throttled(err error) bool { return slices.Contains(throttledCodes, code(err)) }

func denied(format string, args ...any) *problem.Error {
	return problem.Errorf(problem.Denied, problem.ReasonAccessDenied, format, args...)
}

func invalidPool(format string, args ...any) *problem.Error {
	return problem.Errorf(problem.Invalid, problem.ReasonInvalidPool, format, args...)
}

// sortError sorts the errors that mean the same for every call.
func sortError(action string, err error) *problem.Error {
	switch {
	case throttled(err):
		return problem.Errorf(problem.Throttled, problem.ReasonThrottled, "AWS is throttling %s", action)
	case forbidden(err):
		return denied("%s; allow elasticloadbalancing:%s in Hawser's IAM policy", messageOf(err), action)
	case slices.Contains(badCredentialsCodes, code(err)):
		return denied("%s; check Hawser's AWS credentials", messageOf(err))
	case code(err) == codeNotFound:
		return problem.Errorf(problem.Gone, problem.ReasonPoolNotFound, "the target group does not exist; "+
			"create it or correct the ARN, and set roleARN if it is in another account")
	case code(err) == codeValidation:
		return invalidPool("%s; check the ARN, and set roleARN if the group is in another account", messageOf(err))
	}
	return problem.Errorf(problem.Retry, problem.ReasonCloudError, "%s: %s", action, messageOf(err))
}

// sortWriteError also sorts the errors that are about the targets of a call.
func sortWriteError(action string, err error, targets []cloud.Target) *problem.Error {
	switch code(err) {
	case "TooManyTargets":
		return problem.Errorf(problem.Full, problem.ReasonQuotaExceeded,
			"%s; raise the quota of targets for the group or its load balancer", messageOf(err))
	case "InvalidTarget", "TooManyRegistrationsForTargetId", codeValidation:
		refusal := problem.Errorf(problem.Refused, problem.ReasonTargetRefused, "%s", messageOf(err))
		if code(err) == "InvalidTarget" && cloud.FamilyOf(targets[0].ID) == "" {
			refusal.Message += "; an instance must be running and in the group's VPC, " +
				"and nodes in another VPC need a group of target type ip"
		}
		// Naming the offenders is only a shortcut. Without it, the engine halves the call until it has the culprit.
		named := strings.FieldsFunc(messageOf(err), func(r rune) bool {
			return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(".:-", r)
		})
		for _, t := range targets {
			if slices.ContainsFunc(named, func(word string) bool { return strings.TrimRight(word, ".") == t.ID }) {
				refusal.Offenders = append(refusal.Offenders, t.String())
			}
		}
		return refusal
	}
	sorted := sortError(action, err)
	if forbidden(err) {
		sorted.Message += "; with the recommended policy, the group's owner has to tag it hawser=allowed"
	}
	return sorted
}

// httpError is an error that came with a reply.
type httpError interface {
	error
	HTTPStatusCode() int
}

// passing reports whether a failure to get credentials is the service's trouble, and not the caller's.
func passing(err error) bool {
	// STS does not model its own faults, so only the status tells them from a refusal.
	reply, answered := errors.AsType[httpError](err)
	if answered && (reply.HTTPStatusCode() >= 500 || reply.HTTPStatusCode() == http.StatusTooManyRequests) {
		return true
	}
	if throttled(err) || code(err) == "IDPCommunicationError" {
		return true
	}
	// Instance metadata is where the SDK looks last. If that is out of reach, there are no credentials at all.
	operation, called := errors.AsType[*smithy.OperationError](err)
	_, unreachable := errors.AsType[net.Error](err)
	return unreachable && called && operation.ServiceID != "ec2imds"
}

func credentialsError(access cloud.Access, err error) *problem.Error {
	timedOut := access.RoleARN != "" && errors.Is(err, context.DeadlineExceeded)
	if passing(err) || timedOut {
		return problem.Errorf(problem.Wait, problem.ReasonCloudError, "getting AWS credentials: %s", messageOf(err))
	}
	if access.RoleARN != "" && code(err) != "" {
		return denied("cannot assume %s: %s; check the role's trust policy, externalID, "+
			"and that Hawser may call sts:AssumeRole", access.RoleARN, messageOf(err))
	}
	return denied("no AWS credentials: %s; give Hawser a role through IRSA or Pod Identity, "+
		"or set the standard AWS variables", messageOf(err))
}
