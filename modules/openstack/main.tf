# One Octavia load balancer. This module decides what exists; Hawser decides when it takes requests.
#
# OpenTofu changes independent resources in any order, and an L7 policy is live from its first rule. So Hawser
# keeps the policies and the default pools itself, and switches a listener on once those are in place. It renews the
# certificates too, so that no build can hold a renewal up.

terraform {
  required_providers {
    openstack = {
      source  = "terraform-provider-openstack/openstack"
      version = "~> 3.4"
    }
  }
}

resource "openstack_lb_loadbalancer_v2" "this" {
  name                  = var.name
  description           = var.owner
  vip_subnet_id         = var.octavia.subnet_id
  vip_address           = var.octavia.fixed_address
  loadbalancer_provider = var.octavia.provider == "" ? null : var.octavia.provider
  flavor_id             = var.octavia.flavor_id == "" ? null : var.octavia.flavor_id
  availability_zone     = var.octavia.availability_zone == "" ? null : var.octavia.availability_zone

  # A listener without ranges is open to all.
  lifecycle {
    precondition {
      condition     = alltrue([for key, ranges in local.asked_sources : length(ranges) == 0 || length(local.sources[key]) > 0])
      error_message = "None of the allowed source ranges is of the IP family of the load balancer's subnet. Add one that is."
    }
    precondition {
      condition     = var.octavia.ip_version == null || var.octavia.ip_version == local.ip_version
      error_message = "The Service's first IP family is not that of the load balancer's subnet. Use a class whose subnet-id has that family."
    }
  }
}

# Members are Hawser's: see the pools output.
resource "openstack_lb_pool_v2" "this" {
  for_each = var.pools

  name            = each.key
  description     = var.owner
  loadbalancer_id = openstack_lb_loadbalancer_v2.this.id
  protocol        = each.value.protocol
  lb_method       = var.octavia.method
  tls_enabled     = try(var.octavia.pool_options[each.key].alpn, null) == null ? null : true
  alpn_protocols  = try(var.octavia.pool_options[each.key].alpn, null)

  ca_tls_container_ref = try(var.octavia.pool_options[each.key].ca, null)

  dynamic "persistence" {
    for_each = try(var.octavia.pool_options[each.key].persistence, null)[*]
    content {
      type = persistence.value
    }
  }
}

resource "openstack_lb_monitor_v2" "this" {
  for_each = var.octavia.monitors

  name           = each.key
  pool_id        = openstack_lb_pool_v2.this[each.key].id
  type           = each.value.type
  url_path       = each.value.path != "" ? each.value.path : null
  expected_codes = each.value.path != "" ? each.value.codes : null
  delay          = var.pools[each.key].protocol == "UDP" ? max(3, var.octavia.monitor.delay) : var.octavia.monitor.delay
  timeout        = var.octavia.monitor.timeout
  max_retries    = var.octavia.monitor.max_retries

  max_retries_down = var.octavia.monitor.max_retries_down
}

resource "openstack_lb_listener_v2" "this" {
  for_each = var.octavia.listeners

  name            = each.key
  description     = var.owner
  loadbalancer_id = openstack_lb_loadbalancer_v2.this.id
  protocol        = each.value.protocol
  protocol_port   = each.value.port
  admin_state_up  = each.value.on
  default_pool_id = each.value.default_pool == "" ? null : openstack_lb_pool_v2.this[each.value.default_pool].id
  insert_headers  = each.value.headers
  allowed_cidrs   = local.sources[each.key]

  connection_limit = var.octavia.connection_limit

  default_tls_container_ref = try(each.value.certificates[0], null)
  sni_container_refs        = length(each.value.certificates) > 1 ? sort(each.value.certificates) : []

  tls_versions                = each.value.tls_versions
  client_authentication       = each.value.client_ca == null ? null : "MANDATORY"
  client_ca_tls_container_ref = each.value.client_ca

  timeout_client_data    = each.value.protocol == "UDP" ? null : var.octavia.timeouts.client_data
  timeout_member_connect = each.value.protocol == "UDP" ? null : var.octavia.timeouts.member_connect
  timeout_member_data    = each.value.protocol == "UDP" ? null : var.octavia.timeouts.member_data
  timeout_tcp_inspect    = each.value.protocol == "UDP" ? null : var.octavia.timeouts.tcp_inspect

  lifecycle {
    ignore_changes = [admin_state_up, default_pool_id, default_tls_container_ref, sni_container_refs]
  }
}
