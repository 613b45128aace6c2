package firewall

import (
	"cmp"
	"fmt"
	"slices"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/policy"
	"hawser.dev/hawser/internal/problem"
)

// Chooser turns a binding's networking into the rules of each target, as far as it may have them.
type Chooser struct {
	Spec     Spec
	Openings policy.Openings
	Pool     cloud.Info
	// Listed returns the rules of a group. It is asked only where the answer depends on them.
	Listed func(group string) []cloud.ListedRule
}

// Choice is the rules of one target.
type Choice struct {
	Rules []cloud.Rule
	// Err is why some are left out.
	Err *problem.Error
	// Partial means that the target's requests may need a rule which is left out.
	Partial bool
	// Narrowed means that the rules depend on the port of the pool's health check.
	Narrowed bool
}

// Choose returns the rules of a target that has been located.
func (c Chooser) Choose(target Target, where cloud.Location) Choice {
	group := cmp.Or(where.Group, c.groupWithTheRule(target, where))
	if group == "" {
		return Choice{Err: where.Err, Partial: true}
	}

	asked, unresolved := c.Spec.Rules(group, target)
	choice := Choice{Err: unresolved, Partial: unresolved != nil}
	for _, rule := range asked {
		if c.allows(rule, target.Port) {
			choice.Rules = append(choice.Rules, rule)
			continue
		}
		// "All ports" becomes those that the load balancer uses.
		choice.Narrowed = true
		parts := c.ownParts(rule, target.Port)
		for _, part := range parts {
			if c.Openings.Allows(part.Permission, true) {
				choice.Rules = append(choice.Rules, part)
			} else {
				choice.refuse(part, target.Port, "")
			}
		}
		if len(parts) == 0 {
			choice.refuse(rule, target.Port, c.describeOwnPorts(target.Port))
		}
	}
	choice.Rules = union(choice.Rules, nil)
	return choice
}

func (c *Choice) refuse(rule cloud.Rule, targetPort int32, remark string) {
	c.Partial = c.Partial || rule.Opens(targetPort)
	c.Err = cmp.Or(c.Err, problem.Errorf(problem.Invalid, ReasonPortRefused,
		"networking may not open %s; correct the port, or have an administrator list it under policy.rules[].ports%s",
		rule.Permission, remark))
}

func (c Chooser) describeOwnPorts(targetPort int32) string {
	text := fmt.Sprintf(". The target's port is %d", targetPort)
	switch {
	case c.Pool.Assumed:
		return text + ", and Hawser needs elasticloadbalancing:DescribeTargetGroups to know the health check's"
	case c.Pool.CheckPort != 0:
		return fmt.Sprintf("%s, and the health check's %d", text, c.Pool.CheckPort)
	}
	return text
}

// groupWithTheRule picks, of several groups that could take a target's rules, one that has its traffic's rule already.
func (c Chooser) groupWithTheRule(target Target, where cloud.Location) string {
	if where.Group != "" {
		return ""
	}
	for _, group := range where.Candidates {
		asked, _ := c.Spec.Rules(group, target)
		for _, rule := range asked {
			has := func(listed cloud.ListedRule) bool {
				return listed.Rule == rule || listed.Rule == rule.At(target.Port)
			}
			if rule.Opens(target.Port) && slices.ContainsFunc(c.Listed(group), has) {
				return group
			}
		}
	}
	return ""
}

// allows reports whether a target may have a rule just as it is.
func (c Chooser) allows(rule cloud.Rule, targetPort int32) bool {
	if c.Openings.Allows(rule.Permission, slices.Contains(c.ownParts(rule, targetPort), rule)) {
		return true
	}
	takenOver := func(listed cloud.ListedRule) bool {
		return listed.Rule == rule && (listed.TakenOver || listed.Keeper == cloud.KeptByOtherController)
	}
	return c.Openings.Allows(rule.Permission, true) && slices.ContainsFunc(c.Listed(rule.Group), takenOver)
}

// ownParts returns as much of a rule as is for the port of a target, and for that of its health check.
func (c Chooser) ownParts(rule cloud.Rule, targetPort int32) (parts []cloud.Rule) {
	if rule.Opens(targetPort) {
		parts = append(parts, rule.At(targetPort))
	}
	if check := c.Pool.CheckPort; check != 0 && check != targetPort && rule.Protocol == "tcp" && rule.Opens(check) {
		parts = append(parts, rule.At(check))
	}
	return parts
}

func (c Chooser) knowsCheckPort() bool { return !c.Pool.Assumed && !c.Pool.CheckPortUnread }

// mayKeep reports whether a target may keep a rule that it has. One that the load balancer needs goes only if the
// policy rules it out in so many words: a slip in the policy must not cut a pool's requests off.
func (c Chooser) mayKeep(rule cloud.Rule, targetPort int32) bool {
	needed := c.ownParts(rule, targetPort)
	if !c.knowsCheckPort() {
		needed = append(needed, rule)
	}
	spared := func(part cloud.Rule) bool { return !c.Openings.Forbids(part.Permission) }
	return slices.ContainsFunc(needed, spared) || c.allows(rule, targetPort)
}
