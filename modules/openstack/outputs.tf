output "lb_ip" {
  value = coalesce(
    var.octavia.floating_ip,
    one(openstack_networking_floatingip_v2.this[*].address),
    openstack_lb_loadbalancer_v2.this.vip_address,
  )
}

output "pools" {
  value = { for key, pool in openstack_lb_pool_v2.this : key => pool.id }
}

output "octavia" {
  value = {
    load_balancer  = openstack_lb_loadbalancer_v2.this.id
    vip_port       = openstack_lb_loadbalancer_v2.this.vip_port_id
    floating_ip    = var.octavia.floating_ip
    security_group = one(openstack_networking_secgroup_v2.nodes[*].id)
    listeners      = { for key, listener in openstack_lb_listener_v2.this : key => listener.id }
  }
}
