output "lb_hostname" {
  value = aws_lb.this.dns_name
}

output "pools" {
  value = { for key, group in aws_lb_target_group.this : key => group.arn }
}
