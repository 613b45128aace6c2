package cloud

import (
	"fmt"
	"regexp"
	"strings"

	"hawser.dev/hawser/api/v1beta1"
	"hawser.dev/hawser/internal/lenient"
)

// haproxyBackend has the limits of v1beta1.HAProxyPool.
var haproxyBackend = regexp.MustCompile(`^([\w.:-]+) */ *([\w.:-]+)$`)

// ParseHAProxyBackend reads NAME/BACKEND as a user types it.
func ParseHAProxyBackend(text string) (v1beta1.HAProxyPool, error) {
	parts := haproxyBackend.FindStringSubmatch(lenient.Word(text))
	// An ARN that was cut short has that form too.
	if parts == nil || len(parts[1]) > 63 || len(parts[2]) > 253 ||
		strings.HasPrefix(strings.ToLower(parts[1]), "arn:") {
		return v1beta1.HAProxyPool{}, fmt.Errorf("%.80q is not NAME/BACKEND: a set under haproxy in Hawser's "+
			"configuration, and a backend in its haproxy.cfg", text)
	}
	return v1beta1.HAProxyPool{Name: parts[1], Backend: parts[2]}, nil
}
