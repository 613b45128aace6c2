package pool

import "hawser.dev/hawser/internal/target"

// Advice returns what a binding's status would say of a member's state.
func Advice(member target.Member, info target.Info) string {
	return (&pool{info: info}).explain(member)
}
