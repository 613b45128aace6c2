# One Network Load Balancer. The region and the credentials come from the environment.

terraform {
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.46"
    }
  }
}

locals {
  subnet_ids = coalescelist(var.nlb.subnets, var.internal ? var.internal_subnet_ids : [], var.subnet_ids)
  everywhere = var.nlb.dual_stack ? ["0.0.0.0/0", "::/0"] : ["0.0.0.0/0"]
  tags       = merge(var.tags, { "hawser.dev/owner" = var.owner })

  has_udp          = anytrue([for group in var.nlb.target_groups : strcontains(group.protocol, "UDP")])
  has_ipv6_targets = anytrue([for group in var.nlb.target_groups : group.ipv6])

  transports = { TCP = ["tcp"], TLS = ["tcp"], UDP = ["udp"], TCP_UDP = ["tcp", "udp"] }
  openings = flatten([for port, listener in var.nlb.listeners : [
    for transport in local.transports[listener.protocol] : {
      transport = transport
      port      = tonumber(port)
      sources   = coalescelist(listener.port_sources, local.everywhere)
    }
  ] if !listener.closed])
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
  ingress = [for opening in local.openings : {
    description      = ""
    protocol         = opening.transport
    from_port        = opening.port
    to_port          = opening.port
    cidr_blocks      = [for range in opening.sources : range if !strcontains(range, ":")]
    ipv6_cidr_blocks = [for range in opening.sources : range if strcontains(range, ":")]
    prefix_list_ids  = []
    security_groups  = []
    self             = false
  }]

  # Pods may live in secondary ranges or peered networks, so the targets' side does the narrowing.
  dynamic "egress" {
    for_each = local.has_udp ? ["tcp", "udp"] : ["tcp"]
    content {
      protocol         = egress.value
      from_port        = 1
      to_port          = 65535
      cidr_blocks      = ["0.0.0.0/0"]
      ipv6_cidr_blocks = local.has_ipv6_targets ? ["::/0"] : []
    }
  }
}

resource "aws_lb" "this" {
  name                             = "hawser-${var.unique_id}"
  load_balancer_type               = "network"
  internal                         = var.internal
  security_groups                  = concat([aws_security_group.this.id], var.security_group_ids)
  ip_address_type                  = var.nlb.dual_stack ? "dualstack" : "ipv4"
  enable_cross_zone_load_balancing = coalesce(var.nlb.cross_zone, var.cross_zone)
  tags                             = merge(local.tags, { "hawser.dev/resource" = "aws_lb.this" })

  dynamic "subnet_mapping" {
    for_each = local.subnet_ids
    content {
      subnet_id            = subnet_mapping.value
      allocation_id        = try(var.nlb.allocations[subnet_mapping.key], null)
      private_ipv4_address = try(var.nlb.private_addresses[subnet_mapping.key], null)
    }
  }

  lifecycle {
    precondition {
      condition     = contains([0, length(local.subnet_ids)], length(var.nlb.allocations) + length(var.nlb.private_addresses))
      error_message = "Name one address for each of these subnets, in their order: ${join(", ", local.subnet_ids)}."
    }
  }
}

# Targets are Hawser's: see the pools output.
resource "aws_lb_target_group" "this" {
  for_each = var.nlb.target_groups

  # The name covers all that forces a replacement, since the new group exists beside the old one. The key has the
  # protocol and the IP family.
  name               = "hawser-${substr(var.unique_id, 0, 8)}${substr(sha256(join(" ", [var.unique_id, each.key, each.value.target_type, data.aws_subnet.first.vpc_id])), 0, 16)}"
  vpc_id             = data.aws_subnet.first.vpc_id
  protocol           = each.value.protocol
  port               = each.value.port
  target_type        = each.value.target_type
  ip_address_type    = each.value.ipv6 ? "ipv6" : null
  proxy_protocol_v2  = each.value.proxy_protocol
  preserve_client_ip = each.value.preserve_client_ip
  tags               = merge(local.tags, { "hawser.dev/resource" = "aws_lb_target_group.this/${each.key}" })

  # A flow of datagrams never ends by itself, and would go on to a pod that is gone.
  connection_termination = strcontains(each.value.protocol, "UDP")

  # Always stated, because the provider keeps an omitted one as it is.
  stickiness {
    type    = "source_ip"
    enabled = each.value.sticky
  }

  health_check {
    protocol            = each.value.check_protocol
    port                = coalesce(each.value.check_port, "traffic-port")
    path                = each.value.check_path
    matcher             = each.value.check_path == null ? null : "200-399"
    interval            = coalesce(var.nlb.monitor.interval, var.health_check.interval)
    timeout             = coalesce(var.nlb.monitor.timeout, var.health_check.timeout)
    healthy_threshold   = coalesce(var.nlb.monitor.healthy, var.health_check.healthy_threshold)
    unhealthy_threshold = coalesce(var.nlb.monitor.unhealthy, var.health_check.unhealthy_threshold)
  }

  # Listeners move off a group before it is deleted.
  lifecycle {
    create_before_destroy = true
  }
}

resource "aws_lb_listener" "this" {
  for_each = var.nlb.listeners

  load_balancer_arn = aws_lb.this.arn
  protocol          = each.value.protocol
  port              = each.key
  ssl_policy        = each.value.protocol == "TLS" ? coalesce(each.value.tls_policy, var.ssl_policy) : null
  certificate_arn   = try(each.value.certificate_arns[0], null)
  tags              = merge(local.tags, { "hawser.dev/resource" = "aws_lb_listener.this/${each.key}" })

  default_action {
    type             = "forward"
    target_group_arn = aws_lb_target_group.this[each.value.pool].arn
  }
}

resource "aws_lb_listener_certificate" "this" {
  for_each = merge([for port, listener in var.nlb.listeners : {
    for i, arn in listener.certificate_arns : "${port} ${arn}" => { port = port, arn = arn } if i > 0
  }]...)

  listener_arn    = aws_lb_listener.this[each.value.port].arn
  certificate_arn = each.value.arn
}
