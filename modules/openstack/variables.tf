# Hawser sets every variable here. docs/guides/templates.md describes them.

variable "name" {
  type = string
}

variable "owner" {
  description = "Goes into the description of each object, so that Hawser finds what a killed run left out of the state."
  type        = string
}

variable "pools" {
  type = map(object({ protocol = string }))
}

variable "allowed_source_ranges" {
  type = list(string)
}

variable "http_listeners" {
  description = "Declaring this variable says that the module can build all that a Gateway asks for."
  type        = any
}

variable "octavia" {
  description = "Declaring this variable asks Hawser to upload certificates and to switch what the octavia output lists."
  type = object({
    provider            = string
    subnet_id           = string
    floating_network_id = string # Empty when no floating IP should be allocated.
    floating_subnet_id  = string
    floating_ip         = string # An existing one, which Hawser attaches.
    method              = string
    flavor_id           = string
    availability_zone   = string
    connection_limit    = number
    security_group      = bool
    fixed_address       = optional(string)
    ip_version          = optional(number)                # The subnet has to be of this one.
    port_sources        = optional(map(list(string)), {}) # By listener, in place of allowed_source_ranges.
    monitors            = map(object({ type = string, path = string, codes = string }))
    pool_options        = optional(map(object({ alpn = optional(list(string)), ca = optional(string), persistence = optional(string) })), {})
    monitor             = object({ delay = number, timeout = number, max_retries = number, max_retries_down = optional(number) })
    timeouts            = object({ client_data = number, member_connect = number, member_data = number, tcp_inspect = number })
    listeners = map(object({
      protocol     = string
      port         = number
      headers      = map(string)
      certificates = list(string)
      tls_versions = optional(list(string))
      client_ca    = optional(string)
      on           = bool
      default_pool = string
    }))
  })
}
