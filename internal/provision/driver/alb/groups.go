package alb

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/provision/model"
)

// defaultCookieSeconds is AWS's own default.
const defaultCookieSeconds = 24 * 60 * 60

// group is how a target group differs from the usual.
type group struct {
	Protocol      string            `json:"protocol,omitempty"`
	Version       model.HTTPVersion `json:"protocol_version,omitempty"`
	TargetType    model.TargetType  `json:"target_type,omitempty"`
	CookieSeconds int               `json:"cookie_seconds,omitempty"`
}

func groupOf(options model.Options) group {
	g := group{Version: options.Version, TargetType: options.TargetType}
	if options.TLS {
		g.Protocol = "HTTPS"
	}
	if options.Affinity.By == model.ByCookie {
		g.CookieSeconds = cmp.Or(options.Affinity.Seconds, defaultCookieSeconds)
	}
	return g
}

func checkPool(options model.Options, exposure model.Settings) error {
	if options.Version != "" && !exposure.SkipHTTP && !exposure.RedirectToHTTPS {
		return errors.New("an ALB speaks HTTP/2 to a backend only behind an HTTPS listener, " +
			"and this route is on plain HTTP too")
	}
	return nil
}

func classTargetType(class config.Class) model.TargetType {
	named, _ := class.Variables["target_type"].(string)
	return cmp.Or(model.TargetType(named), model.TargetIP)
}

type check struct {
	Path    string `json:"path"`
	Matcher string `json:"matcher"`
}

func checkOf(class config.Class, lb *model.LoadBalancer, pool model.Pool) check {
	if pool.Version == model.GRPC {
		// A server that lacks the method answers with the code 12, and so shows that it is up.
		return check{Path: cmp.Or(lb.CheckOf(pool).Path, "/AWS.ALB/healthcheck"), Matcher: "0,12"}
	}
	// Many applications answer 404 at the root.
	chosen := cmp.Or(lb.CheckOf(pool), classCheck(class), model.Check{Path: "/", Lenient: true})
	return check{Path: chosen.Path, Matcher: chosen.Codes()}
}

// classCheck is empty unless the class's variable health_check has a path.
func classCheck(class config.Class) model.Check {
	variable, _ := class.Variables["health_check"].(map[string]any)
	path, _ := variable["path"].(string)
	return model.Check{Path: path}
}

// probeTimeout is 0 if the class's own path comes before the pods' probes.
func probeTimeout(class config.Class) int {
	if classCheck(class).Path != "" {
		return 0
	}
	variable, _ := class.Variables["health_check"].(map[string]any)
	seconds, _ := strconv.Atoi(fmt.Sprint(variable["timeout"]))
	return cmp.Or(seconds, 5) // That is the module's default.
}
