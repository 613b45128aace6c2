package guard

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"hawser.dev/hawser/internal/lenient"
)

// These annotations of the AWS Load Balancer Controller are lists of AWS's attributes, of which Hawser reads some.
const (
	targetGroupAttributes  = albPrefix + "target-group-attributes"
	loadBalancerAttributes = albPrefix + "load-balancer-attributes"

	idleTimeout       = "idle_timeout.timeout_seconds"
	stickinessEnabled = "stickiness.enabled"
	stickinessType    = "stickiness.type"
	stickinessSeconds = "stickiness.lb_cookie.duration_seconds"
)

var knownAttributes = map[string][]string{
	targetGroupAttributes:  {stickinessEnabled, stickinessType, stickinessSeconds},
	loadBalancerAttributes: {idleTimeout},
	NLBGroupAttributes:     {stickinessEnabled, stickinessType, AttributeProxyV2, AttributeKeepsSource},
	nlbAttributes:          {crossZone},
}

func fromIdleTimeout(list string) (string, error) {
	value, set := AttributesOf(list)[idleTimeout]
	if !set {
		return "", nil
	}
	seconds, err := lenient.Int(value, 1, 4000)
	return fmt.Sprint(seconds, "s"), err
}

// AttributesOf reads a list such as a=1,b=2.
func AttributesOf(list string) map[string]string {
	attributes := map[string]string{}
	for entry := range strings.SplitSeq(list, ",") {
		if name, value, _ := strings.Cut(entry, "="); lenient.Word(name) != "" {
			attributes[lenient.Word(name)] = lenient.Word(value)
		}
	}
	return attributes
}

// unknownAttributes names those in an annotation that have no effect. key is in lower case.
func unknownAttributes(key, value string) (unknown []string) {
	known, isList := knownAttributes[key]
	if !isList {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(AttributesOf(value))) {
		if !slices.Contains(known, name) {
			unknown = append(unknown, name+" in "+key)
		}
	}
	return unknown
}
