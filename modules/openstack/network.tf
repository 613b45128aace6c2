data "openstack_networking_network_v2" "floating" {
  count = var.octavia.floating_network_id == "" ? 0 : 1

  network_id = var.octavia.floating_network_id
}

resource "openstack_networking_floatingip_v2" "this" {
  count = var.octavia.floating_network_id == "" ? 0 : 1

  description = var.owner
  pool        = data.openstack_networking_network_v2.floating[0].name
  subnet_id   = var.octavia.floating_subnet_id == "" ? null : var.octavia.floating_subnet_id
  port_id     = openstack_lb_loadbalancer_v2.this.vip_port_id

  # Neutron does not report the subnet, so an adopted address would seem to be in none.
  lifecycle {
    ignore_changes = [subnet_id]
  }
}

# Stands for an existing floating IP, so that giving it up shows in the plan and waits for approval.
resource "terraform_data" "floating_ip" {
  count = var.octavia.floating_ip == "" ? 0 : 1

  triggers_replace = var.octavia.floating_ip
}

data "openstack_networking_subnet_v2" "vip" {
  count = length(var.allowed_source_ranges) > 0 || var.octavia.ip_version != null ? 1 : 0

  subnet_id = var.octavia.subnet_id
}

# Octavia refuses a range of the other IP family, from which no client could reach this address anyway.
locals {
  ip_version    = one(data.openstack_networking_subnet_v2.vip[*].ip_version)
  asked_sources = { for key, _ in var.octavia.listeners : key => lookup(var.octavia.port_sources, key, var.allowed_source_ranges) }
  sources = { for key, ranges in local.asked_sources : key => [
    for range in ranges : range if strcontains(range, ":") == (local.ip_version == 6)
  ] }
}

# Hawser puts this group on the nodes' ports and keeps its rules, so a new node or node port needs no run.
resource "openstack_networking_secgroup_v2" "nodes" {
  count = var.octavia.security_group ? 1 : 0

  name                 = var.name
  description          = var.owner
  delete_default_rules = true
}
