package alb

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"hawser.dev/hawser/internal/cloud"
	"hawser.dev/hawser/internal/provision/driver"
	"hawser.dev/hawser/internal/provision/model"
)

// The limits of a rule that forwards to several target groups.
const maxGroups, maxWeight = 5, 999

// weightsOf scales a split's weights down where they are too large. None that is above 0 becomes 0.
func weightsOf(split model.Pool) map[string]int32 {
	var heaviest int64 = maxWeight
	for _, share := range split.Shares {
		heaviest = max(heaviest, int64(share.Weight))
	}
	weights := map[string]int32{}
	for _, share := range split.Shares {
		scaled := (int64(share.Weight)*maxWeight + heaviest/2) / heaviest
		weights[share.Key] = max(int32(scaled), min(1, share.Weight))
	}
	return weights
}

// weigh sets the rules' weights. The next run gets the same, and so finds nothing to change.
func (d *Driver) weigh(ctx context.Context, job *driver.Job) error {
	if job.OwnProvider["aws"] {
		return errors.New("the module configures its own provider, so only a run can change its rules")
	}
	applied, appliedErr := valueOf(job.Class, job.Record.Blueprint.LoadBalancer)
	wanted, wantedErr := valueOf(job.Class, job.LoadBalancer)
	state, stateErr := job.Record.State()
	cfg, err := d.load(ctx, job.Class.Credentials)
	if err := errors.Join(appliedErr, wantedErr, stateErr, err); err != nil {
		return err
	}
	arns := map[string]string{}
	for _, instance := range state.Instances("aws_lb_listener_rule") {
		key, _ := instance["index_key"].(string)
		arns[key] = instance.Text("id")
	}

	client := elb.NewFromConfig(cfg)
	for _, key := range slices.Sorted(maps.Keys(wanted.Rules)) {
		weights := wanted.Rules[key].Weights
		if maps.Equal(weights, applied.Rules[key].Weights) {
			continue
		}
		if arns[key] == "" {
			return fmt.Errorf("the state has no rule %s", key)
		}
		if err := cloud.Fenced(ctx); err != nil {
			return err
		}
		input := &elb.ModifyRuleInput{RuleArn: new(arns[key]), Actions: forward(weights, job.Record.Outputs.Pools)}
		if _, err := client.ModifyRule(ctx, input); err != nil {
			return fmt.Errorf("set the weights of rule %s: %w", key, err)
		}
	}
	return nil
}

// forward is the action that the module gives a rule with these weights.
func forward(weights map[string]int32, groups map[string]string) []elbtypes.Action {
	config := &elbtypes.ForwardActionConfig{}
	for _, pool := range slices.Sorted(maps.Keys(weights)) {
		group := elbtypes.TargetGroupTuple{TargetGroupArn: new(groups[pool]), Weight: new(weights[pool])}
		config.TargetGroups = append(config.TargetGroups, group)
	}
	return []elbtypes.Action{{Type: elbtypes.ActionTypeEnumForward, Order: new(int32(1)), ForwardConfig: config}}
}
