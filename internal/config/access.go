package config

import (
	"fmt"
	"slices"
	"strings"

	"hawser.dev/hawser/internal/lenient"
)

// accessKeys limit what a tenant may bind, or choose an identity other than Hawser's own.
// If one of them is ignored, Hawser allows more than the file's author meant it to.
var accessKeys = []string{
	"policy", "rules", "namespaces", "credentials", "credentials-file", "profile", "role-arn", "external-id",
}

// misreadAccess returns why an unknown key cannot be ignored, or "" if it can.
// section is the path of its section, and nearest is the closest key that the section has.
func misreadAccess(section, written, nearest string) string {
	top, _, _ := strings.Cut(section, ".")
	inAWSCredentials := top == "credentials" && strings.HasSuffix(section, ".aws")
	meant := lenient.Nearest(written, append([]string{nearest}, accessKeys...))
	switch {
	case top == "policy" || top == "haproxy" || inAWSCredentials:
		return fmt.Sprintf("this key is unknown, and its section limits access; the nearest known one is %s",
			join(section, nearest))
	case strings.Contains(lenient.Key(written), "polic"):
		return "this key is unknown, and is near policy, which limits access and belongs at the top of the file"
	case slices.Contains(accessKeys, meant) && lenient.Slip(written, meant):
		return fmt.Sprintf("this key is unknown here, and is near %s, which limits access; "+
			"check its spelling and its indentation", meant)
	}
	return ""
}
