# Set these under classes.NAME.variables in Hawser's configuration.

variable "subnet_ids" {
  description = "Subnets in at least two zones. They also decide the VPC."
  type        = list(string)
}

variable "internal_subnet_ids" {
  description = "Subnets for internal load balancers, if those differ."
  type        = list(string)
  default     = []
}

variable "target_type" {
  description = "ip sends requests to pods, instance to node ports."
  type        = string
  default     = "ip"

  validation {
    condition     = contains(["ip", "instance"], var.target_type)
    error_message = "The target_type is ip or instance."
  }
}

variable "ip_address_type" {
  description = "How clients reach the load balancer. The subnets need IPv6 ranges for anything but ipv4."
  type        = string
  default     = "ipv4"

  validation {
    condition     = contains(["ipv4", "dualstack", "dualstack-without-public-ipv4"], var.ip_address_type)
    error_message = "The ip_address_type is ipv4, dualstack or dualstack-without-public-ipv4."
  }
}

variable "target_ip_address_type" {
  description = "The pods' IP family. ipv6 needs an ip_address_type other than ipv4."
  type        = string
  default     = "ipv4"

  validation {
    condition     = contains(["ipv4", "ipv6"], var.target_ip_address_type)
    error_message = "The target_ip_address_type is ipv4 or ipv6."
  }
}

variable "drop_invalid_header_fields" {
  description = "Drops each header whose name has anything but letters, digits and hyphens, such as an underscore."
  type        = bool
  default     = true
}

variable "quotas" {
  description = "The account's quotas, where they are higher than AWS's defaults. Hawser checks them before a run."
  type = object({
    rules                = optional(number)
    certificates         = optional(number)
    listeners            = optional(number)
    security_group_rules = optional(number)
  })
  default = {}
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
    path                = optional(string) # For the Services that name none.
    matcher             = optional(string)
    interval            = optional(number, 15)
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

variable "trust_store_bucket" {
  description = "An S3 bucket in the same region, through which the CAs for client certificates get to AWS."
  type        = string
  default     = null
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
  description = "Declaring this variable says that the module can build all that a Gateway asks for."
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
  type = list(string)
}

variable "default_pool" {
  type = string
}

variable "pools" {
  type = map(object({ port = number }))
}

variable "alb" {
  type = object({
    algorithm        = string
    idle_timeout     = number
    certificate_arns = list(string)
    web_acl_arn      = optional(string)
    tls_policy       = optional(string)
    checks           = map(object({ path = string, matcher = string }))
    standby          = map(object({ listener = string, priority = number }))
    trust_stores     = optional(map(string), {})
    listeners = map(object({
      protocol         = string
      port             = number
      redirect         = bool
      certificate_arns = list(string)
      tls_policy       = optional(string)
      mutual_authentication = optional(object({
        mode           = string
        ca             = optional(string, "") # A key of trust_stores.
        trust_store    = optional(string, "") # Or the name or ARN of one that exists.
        allows_expired = optional(bool, false)
        advertises_cas = optional(bool, false)
      }), { mode = "off" })
    }))
    target_groups = optional(map(object({
      protocol         = optional(string)
      protocol_version = optional(string)
      target_type      = optional(string)
      cookie_seconds   = optional(number)
    })), {})
    rules = map(object({
      listener   = string
      priority   = number
      pool       = string
      host       = string
      host_regex = string
      paths      = list(string)

      path_regex     = optional(string, "") # In place of paths.
      method         = optional(string, "")
      header_regexes = optional(map(string), {})
      query          = optional(map(string), {})
      weights        = optional(map(number), {})
      rewrite        = optional(object({ regex = string, replace = string }))
      host_rewrite   = optional(string)
      reply = optional(object({
        status     = number
        scheme     = optional(string)
        port       = optional(string, "#{port}")
        host       = optional(string, "#{host}")
        path       = optional(string, "/#{path}")
        query      = optional(string, "#{query}")
        media_type = optional(string) # Set for a fixed text of a user's.
        body       = optional(string)
      }), { status = 0 })
    }))
  })
}
