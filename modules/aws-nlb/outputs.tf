output "lb_hostname" {
  value = aws_lb.this.dns_name
}

output "pools" {
  value = { for key, group in aws_lb_target_group.this : key => group.arn }
}

# With --security-groups, the pools' bindings let this group in, and revoke that when their pools are gone.
output "nlb" {
  value = {
    target_source = coalesce(var.manage_target_rules, length(var.security_group_ids) == 0) ? aws_security_group.this.id : ""
  }
}
