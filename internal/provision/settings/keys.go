package settings

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"hawser.dev/hawser/internal/annotation"
	"hawser.dev/hawser/internal/lenient"
)

// This file says which keys are Hawser's, and which of them a mistyped key was meant to be.

var ourPrefixes = []string{"hawser.dev", "vars.hawser.dev", "terraform.ingress.kubernetes.io"}

// HasOurPrefix reports whether an annotation is meant for Hawser, be it a known one or not.
func HasOurPrefix(key string) bool {
	prefix, _, _ := strings.Cut(strings.ToLower(key), "/")
	return slices.Contains(ourPrefixes, prefix)
}

// NearOurPrefix also takes a prefix that is mistyped, or that has the wrong domain.
func NearOurPrefix(key string) bool {
	prefix, _, prefixed := strings.Cut(strings.ToLower(key), "/")
	product, _, _ := strings.Cut(prefix, ".")
	return prefixed && prefix+"/" != annotation.IngressVariablePrefix &&
		(product == "hawser" || slices.ContainsFunc(ourPrefixes, func(ours string) bool {
			return max(len(prefix)-len(ours), len(ours)-len(prefix)) <= 2 && lenient.Slip(prefix, ours)
		}))
}

// knownKeys are those that an owner can have.
func knownKeys() []string {
	known := []string{
		annotation.IngressGroup, annotation.IngressApprovePlan, annotation.IngressIgnore,
		annotation.IngressTCPConfigMap, annotation.IngressUDPConfigMap,
	}
	return append(known, slices.DeleteFunc(Keys(), func(k string) bool { return !HasOurPrefix(k) })...)
}

// otherNames are what people call the settings that limit access, when they write a key from memory.
var otherNames = map[string]*regexp.Regexp{
	annotation.IngressInternal:     regexp.MustCompile(`^(is)?(internal|private|intranet|public|scheme)(only|lb|ip)?$`),
	annotation.IngressSourceRanges: regexp.MustCompile(`^(allow|allowed)(sources?|ranges?|ips?|from|networks?)$`),
	annotation.IngressSkipHTTP:     regexp.MustCompile(`^((skip|no|disable)http|(https|tls|ssl)only)$`),
	annotation.IngressRedirect:     regexp.MustCompile(`^(redirect(https?)?|(https|tls)redirect|require(https|tls))$`),
}

// nearestKey returns the known key that an unknown one is most like, or "" for a key that is known or is not meant for
// Hawser. meant says that it can hardly stand for anything else.
func nearestKey(key string) (nearest string, meant bool) {
	if !NearOurPrefix(key) {
		return "", false
	}
	// Names are compared without prefixes, since a right name under the other prefix is the likeliest slip.
	byName := map[string]string{}
	for _, known := range knownKeys() {
		if lenient.Key(known) == lenient.Key(key) {
			return "", false
		}
		byName[path.Base(known)] = known
	}
	_, name, _ := strings.Cut(key, "/")
	for known, otherName := range otherNames {
		if otherName.MatchString(lenient.Key(name)) {
			return known, true
		}
	}
	nearestName := lenient.Nearest(name, slices.Collect(maps.Keys(byName)))
	meant = lenient.Slip(name, nearestName)
	if !meant && !HasOurPrefix(key) {
		return "", false
	}
	return byName[nearestName], meant
}

// Mistyped returns the key that stands in the place of one of Hawser's, or "". That is no removal of the annotation,
// so what it had set stays as it was.
func Mistyped(annotations map[string]string, key string) string {
	if _, found, _ := lenient.Lookup(annotations, key); found {
		return ""
	}
	for _, written := range slices.Sorted(maps.Keys(annotations)) {
		if nearest, meant := nearestKey(written); meant && nearest == key {
			return written
		}
	}
	return ""
}

// MayLimitAccess reports whether a key is a mistyped one that makes the settings Unsafe.
func MayLimitAccess(annotations map[string]string, key string) bool {
	nearest, _ := nearestKey(key)
	return LimitsAccess(nearest) && Mistyped(annotations, nearest) == key
}
