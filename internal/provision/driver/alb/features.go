package alb

import (
	"errors"

	"hawser.dev/hawser/internal/config"
	"hawser.dev/hawser/internal/provision/model"
)

func featuresOf(class config.Class) model.Features {
	features := model.Features{
		model.Expressions:          {Input: "path_regex"},
		model.PathRewrites:         {Input: "url_rewrite_config"},
		model.HostRewrites:         {Input: "host_rewrite"},
		model.BackendTLS:           {Input: "target_groups"},
		model.BackendCAs:           {Refusal: errors.New("an ALB does not check a backend's certificate")},
		model.BackendHTTP2:         {Input: "target_groups"},
		model.TargetTypes:          {Input: "target_groups"},
		model.CookieAffinity:       {Input: "target_groups"},
		model.ClientIPAffinity:     {Refusal: errors.New("an ALB cannot keep a client with a target by its address")},
		model.Actions:              {Input: "media_type"},
		model.OwnPorts:             {},
		model.RuleOrders:           {},
		model.IdleTimeouts:         {},
		model.TLSVersions:          {Input: "each.value.tls_policy"},
		model.ClientCAs:            {Input: "trust_stores"},
		model.MutualAuthentication: {Input: "mutual_authentication"},
		model.WebACLs:              {Input: "web_acl_arn"},
	}
	if bucketOf(class) == "" {
		features[model.ClientCAs] = model.Support{Refusal: errors.New("an ALB takes a CA only from S3; " +
			"an administrator can name a bucket in the class's variable " + bucketVariable)}
	}
	// A tenant must not weaken what the administrator has chosen.
	if _, chosen := class.Variables["ssl_policy"]; !chosen {
		features[model.TLSPolicies] = model.Support{Input: "tls_policy"}
	}
	return features
}
