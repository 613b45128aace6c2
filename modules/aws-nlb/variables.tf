# Set these under classes.NAME.variables in Hawser's configuration. A class of the module aws has them already.

variable "subnet_ids" {
  description = "One subnet for each zone. They also decide the VPC."
  type        = list(string)
}

variable "internal_subnet_ids" {
  description = "Subnets for internal load balancers, if those differ."
  type        = list(string)
  default     = []
}

variable "target_type" {
  description = "ip sends connections to pods, instance to node ports. Hawser reads it."
  type        = string
  default     = "ip"
  validation {
    condition     = contains(["ip", "instance"], var.target_type)
    error_message = "The target_type is ip or instance."
  }
}

variable "cross_zone" {
  description = "Without it, a rollout can leave a zone with no target while clients still have that zone's address."
  type        = bool
  default     = true
}

variable "quotas" {
  description = "The account's quotas, where they are higher than AWS's defaults. Hawser checks them before a run."
  type        = object({ security_group_rules = optional(number) })
  default     = {}
}

variable "security_group_ids" {
  description = "More groups for the load balancer, such as one that the nodes' group already lets in."
  type        = list(string)
  default     = []
}

variable "manage_target_rules" {
  description = "Has Hawser let the load balancer into the targets' security groups. Default: unless security_group_ids is set."
  type        = bool
  default     = null
}

variable "health_check" {
  type = object({
    interval            = optional(number, 10)
    timeout             = optional(number, 5)
    healthy_threshold   = optional(number, 2)
    unhealthy_threshold = optional(number, 2)
  })
  default = {}
}

variable "ssl_policy" {
  type    = string
  default = "ELBSecurityPolicy-TLS13-1-2-2021-06"
}

variable "tags" {
  type    = map(string)
  default = {}
}

# Hawser sets the rest. docs/guides/templates.md describes them.

variable "unique_id" {
  type = string
}

variable "http_listeners" {
  description = "Declaring this variable says that the module knows the full model."
  type        = any
}

variable "owner" {
  description = "Goes into a tag of each object, so that Hawser finds what a killed run left out of the state."
  type        = string
}

variable "internal" {
  type = bool
}

variable "allowed_source_ranges" {
  description = "Each listener's port_sources has them."
  type        = list(string)
}

variable "nlb" {
  type = object({
    dual_stack        = bool
    cross_zone        = optional(bool)
    subnets           = optional(list(string), [])
    allocations       = optional(list(string), [])
    private_addresses = optional(list(string), [])
    monitor           = object({ interval = optional(number), timeout = optional(number), healthy = optional(number), unhealthy = optional(number) })
    listeners = map(object({
      protocol         = string
      pool             = string
      closed           = optional(bool, false) # It is there only so that AWS checks a new group.
      port_sources     = optional(list(string), [])
      certificate_arns = optional(list(string), [])
      tls_policy       = optional(string)
    }))
    target_groups = map(object({
      protocol           = string
      port               = number
      target_type        = string
      ipv6               = bool
      proxy_protocol     = bool
      sticky             = bool
      preserve_client_ip = optional(string)
      check_protocol     = string
      check_port         = optional(number)
      check_path         = optional(string)
    }))
  })
}
