# One Application Load Balancer. The region and the credentials come from the environment.

terraform {
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.46"
    }
  }
}

locals {
  subnet_ids = var.internal && length(var.internal_subnet_ids) > 0 ? var.internal_subnet_ids : var.subnet_ids
  everywhere = var.ip_address_type == "ipv4" ? ["0.0.0.0/0"] : ["0.0.0.0/0", "::/0"]
  sources    = coalescelist(var.allowed_source_ranges, local.everywhere)
  tags       = merge(var.tags, { "hawser.dev/owner" = var.owner })

  ipv6_targets = var.target_ip_address_type == "ipv6"

  target_groups = { for key, pool in var.pools : key => {
    port             = pool.port
    protocol         = coalesce(try(var.alb.target_groups[key].protocol, null), "HTTP")
    protocol_version = try(var.alb.target_groups[key].protocol_version, null)
    target_type      = coalesce(try(var.alb.target_groups[key].target_type, null), var.target_type)
    cookie_seconds   = try(var.alb.target_groups[key].cookie_seconds, null)
  } }
}

data "aws_subnet" "first" {
  id = local.subnet_ids[0]
}

resource "aws_security_group" "this" {
  name_prefix = "hawser-${var.unique_id}-"
  description = "Lets clients reach the load balancer"
  vpc_id      = data.aws_subnet.first.vpc_id
  tags        = merge(local.tags, { "hawser.dev/resource" = "aws_security_group.this" })

  # As an attribute, and not as blocks, so that an empty list closes every port.
  ingress = [for listener in var.alb.listeners : {
    description      = ""
    protocol         = "tcp"
    from_port        = listener.port
    to_port          = listener.port
    cidr_blocks      = [for range in local.sources : range if !strcontains(range, ":")]
    ipv6_cidr_blocks = [for range in local.sources : range if strcontains(range, ":")]
    prefix_list_ids  = []
    security_groups  = []
    self             = false
  }]

  # Pods may live in secondary ranges or peered networks, so the targets' side does the narrowing.
  egress {
    protocol         = "tcp"
    from_port        = 1
    to_port          = 65535
    cidr_blocks      = ["0.0.0.0/0"]
    ipv6_cidr_blocks = local.ipv6_targets ? ["::/0"] : []
  }
}

resource "aws_lb" "this" {
  name                       = "hawser-${var.unique_id}"
  load_balancer_type         = "application"
  internal                   = var.internal
  subnets                    = local.subnet_ids
  security_groups            = concat([aws_security_group.this.id], var.security_group_ids)
  idle_timeout               = var.alb.idle_timeout
  ip_address_type            = var.ip_address_type
  drop_invalid_header_fields = var.drop_invalid_header_fields
  tags                       = merge(local.tags, { "hawser.dev/resource" = "aws_lb.this" })
}

resource "aws_wafv2_web_acl_association" "this" {
  count = var.alb.web_acl_arn == null ? 0 : 1

  resource_arn = aws_lb.this.arn
  web_acl_arn  = var.alb.web_acl_arn
}

# Targets are Hawser's: see the pools output.
resource "aws_lb_target_group" "this" {
  for_each = local.target_groups

  # The name covers all that forces a replacement, since the new group exists beside the old one. The key has the
  # protocol.
  name                          = "hawser-${substr(var.unique_id, 0, 8)}${substr(sha256(join(" ", compact([var.unique_id, each.key, each.value.target_type, data.aws_subnet.first.vpc_id, local.ipv6_targets ? "ipv6" : ""]))), 0, 16)}"
  vpc_id                        = data.aws_subnet.first.vpc_id
  protocol                      = each.value.protocol
  protocol_version              = each.value.protocol_version
  port                          = each.value.port
  target_type                   = each.value.target_type
  ip_address_type               = local.ipv6_targets ? "ipv6" : null
  load_balancing_algorithm_type = var.alb.algorithm
  tags                          = merge(local.tags, { "hawser.dev/resource" = "aws_lb_target_group.this/${each.key}" })

  # Always stated, because the provider keeps an omitted one as it is.
  stickiness {
    type            = "lb_cookie"
    enabled         = each.value.cookie_seconds != null
    cookie_duration = each.value.cookie_seconds
  }

  health_check {
    protocol            = each.value.protocol
    path                = var.alb.checks[each.key].path
    matcher             = coalesce(each.value.protocol_version == "GRPC" ? null : var.health_check.matcher, var.alb.checks[each.key].matcher)
    interval            = var.health_check.interval
    timeout             = var.health_check.timeout
    healthy_threshold   = var.health_check.healthy_threshold
    unhealthy_threshold = var.health_check.unhealthy_threshold
  }

  # Rules move off a group before it is deleted.
  lifecycle {
    create_before_destroy = true
  }
}

# Hawser has put each CA into the bucket. Another CA is another store, so that a listener changes over in one step.
resource "aws_lb_trust_store" "this" {
  for_each = var.alb.trust_stores

  name                             = "hawser-${substr(var.unique_id, 0, 8)}${substr(sha256("${var.unique_id} ${each.key}"), 0, 16)}"
  ca_certificates_bundle_s3_bucket = var.trust_store_bucket
  ca_certificates_bundle_s3_key    = each.value
  tags                             = merge(local.tags, { "hawser.dev/resource" = "aws_lb_trust_store.this/${each.key}" })

  lifecycle {
    create_before_destroy = true
  }
}

data "aws_lb_trust_store" "named" {
  for_each = toset([for listener in var.alb.listeners : listener.mutual_authentication.trust_store
  if !can(regex("^(arn:|$)", listener.mutual_authentication.trust_store))])

  name = each.key
}

resource "aws_lb_listener" "this" {
  for_each = var.alb.listeners

  load_balancer_arn = aws_lb.this.arn
  protocol          = each.value.protocol
  port              = each.value.port
  ssl_policy        = each.value.protocol == "HTTPS" ? coalesce(each.value.tls_policy, var.alb.tls_policy, var.ssl_policy) : null
  certificate_arn   = each.value.protocol == "HTTPS" ? each.value.certificate_arns[0] : null
  tags              = merge(local.tags, { "hawser.dev/resource" = "aws_lb_listener.this/${each.key}" })

  # No new listener or rule takes a request that the web ACL has not seen.
  depends_on = [aws_wafv2_web_acl_association.this]

  # Always stated for HTTPS, because the provider keeps an omitted one as it is.
  dynamic "mutual_authentication" {
    for_each = each.value.protocol == "HTTPS" ? [each.value.mutual_authentication] : []
    iterator = clients
    content {
      mode = clients.value.mode
      trust_store_arn = (
        clients.value.mode != "verify" ? null :
        clients.value.ca != "" ? aws_lb_trust_store.this[clients.value.ca].arn :
        startswith(clients.value.trust_store, "arn:") ? clients.value.trust_store :
        data.aws_lb_trust_store.named[clients.value.trust_store].arn
      )
      ignore_client_certificate_expiry = clients.value.mode != "verify" ? null : clients.value.allows_expired
      advertise_trust_store_ca_names   = clients.value.mode != "verify" ? null : clients.value.advertises_cas ? "on" : "off"
    }
  }

  default_action {
    type             = each.value.redirect ? "redirect" : var.default_pool == "" ? "fixed-response" : "forward"
    target_group_arn = each.value.redirect || var.default_pool == "" ? null : aws_lb_target_group.this[var.default_pool].arn

    dynamic "redirect" {
      for_each = each.value.redirect ? [1] : []
      content {
        protocol    = "HTTPS"
        port        = "443"
        status_code = "HTTP_301"
      }
    }

    dynamic "fixed_response" {
      for_each = !each.value.redirect && var.default_pool == "" ? [1] : []
      content {
        content_type = "text/plain"
        message_body = "Not Found"
        status_code  = "404"
      }
    }
  }
}

# Those of port 443 are keyed by their ARNs alone.
resource "aws_lb_listener_certificate" "this" {
  for_each = merge([for key, listener in var.alb.listeners : {
    for i, arn in listener.certificate_arns : (key == "https" ? arn : "${key} ${arn}") => { listener = key, arn = arn } if i > 0
  }]...)

  listener_arn    = aws_lb_listener.this[each.value.listener].arn
  certificate_arn = each.value.arn
}

resource "aws_lb_listener_rule" "this" {
  for_each = var.alb.rules

  listener_arn = aws_lb_listener.this[each.value.listener].arn
  priority     = each.value.priority
  tags         = merge(local.tags, { "hawser.dev/resource" = "aws_lb_listener_rule.this/${each.key}" })

  action {
    type             = each.value.reply.status == 0 ? "forward" : floor(each.value.reply.status / 100) == 3 ? "redirect" : "fixed-response"
    target_group_arn = each.value.pool == "" ? null : aws_lb_target_group.this[each.value.pool].arn

    # Hawser also sets these weights between runs.
    dynamic "forward" {
      for_each = length(each.value.weights) > 0 ? [each.value.weights] : []
      content {
        dynamic "target_group" {
          for_each = forward.value
          content {
            arn    = aws_lb_target_group.this[target_group.key].arn
            weight = target_group.value
          }
        }
      }
    }

    dynamic "redirect" {
      for_each = floor(each.value.reply.status / 100) == 3 ? [each.value.reply] : []
      content {
        status_code = "HTTP_${redirect.value.status}"
        protocol    = redirect.value.scheme == null ? "#{protocol}" : upper(redirect.value.scheme)
        port        = redirect.value.port
        host        = redirect.value.host
        path        = redirect.value.path
        query       = redirect.value.query
      }
    }

    dynamic "fixed_response" {
      for_each = contains([0, 3], floor(each.value.reply.status / 100)) ? [] : [each.value.reply]
      content {
        content_type = coalesce(fixed_response.value.media_type, "text/plain")
        message_body = fixed_response.value.media_type != null ? fixed_response.value.body : fixed_response.value.status == 404 ? "Not Found" : "Internal Server Error"
        status_code  = fixed_response.value.status
      }
    }
  }

  dynamic "transform" {
    for_each = each.value.rewrite[*]
    content {
      type = "url-rewrite"
      url_rewrite_config {
        rewrite {
          regex   = transform.value.regex
          replace = transform.value.replace
        }
      }
    }
  }

  dynamic "transform" {
    for_each = each.value.host_rewrite[*]
    content {
      type = "host-header-rewrite"
      host_header_rewrite_config {
        rewrite {
          regex   = "^.*$"
          replace = transform.value
        }
      }
    }
  }

  condition {
    path_pattern {
      values       = each.value.path_regex == "" ? each.value.paths : null
      regex_values = each.value.path_regex == "" ? null : [each.value.path_regex]
    }
  }

  dynamic "condition" {
    for_each = each.value.host == "" && each.value.host_regex == "" ? [] : [1]
    content {
      host_header {
        values       = each.value.host == "" ? null : [each.value.host]
        regex_values = each.value.host_regex == "" ? null : [each.value.host_regex]
      }
    }
  }

  dynamic "condition" {
    for_each = compact([each.value.method])
    content {
      http_request_method {
        values = [condition.value]
      }
    }
  }

  dynamic "condition" {
    for_each = each.value.header_regexes
    content {
      http_header {
        http_header_name = condition.key
        regex_values     = [condition.value]
      }
    }
  }

  # One condition each, since the values of one are alternatives.
  dynamic "condition" {
    for_each = each.value.query
    content {
      query_string {
        key   = condition.key
        value = condition.value
      }
    }
  }
}

# AWS checks a group's health only while a rule names it. No client has this address, so these take no request.
resource "aws_lb_listener_rule" "standby" {
  for_each = var.alb.standby

  listener_arn = aws_lb_listener.this[each.value.listener].arn
  priority     = each.value.priority
  tags         = merge(local.tags, { "hawser.dev/resource" = "aws_lb_listener_rule.standby/${each.key}" })

  action {
    type             = "forward"
    target_group_arn = aws_lb_target_group.this[each.key].arn
  }

  condition {
    source_ip {
      values = ["0.0.0.0/32"]
    }
  }
}
