apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  type: NodePort
  selector: {app: web}
  ports:
    - {name: http, port: 80, targetPort: 8080}
---
# A plain module: one TCP listener, with members left to Hawser.
apiVersion: v1
kind: ConfigMap
metadata:
  name: passthrough
  namespace: hawser
data:
  main.tf: |
    variable "name" {}
    variable "pools" {}
    variable "default_pool" {}
    variable "extra" {}

    resource "openstack_lb_loadbalancer_v2" "this" {
      name          = var.name
      vip_subnet_id = "11111111-1111-1111-1111-111111111111"
    }

    resource "openstack_lb_pool_v2" "this" {
      for_each        = var.pools
      name            = each.key
      loadbalancer_id = openstack_lb_loadbalancer_v2.this.id
      protocol        = "TCP"
      lb_method       = "ROUND_ROBIN"
    }

    resource "openstack_lb_listener_v2" "this" {
      loadbalancer_id = openstack_lb_loadbalancer_v2.this.id
      default_pool_id = openstack_lb_pool_v2.this[var.default_pool].id
      protocol        = "TCP"
      protocol_port   = lookup(var.extra, "port", 443)
    }

    output "lb_ip" {
      value = openstack_lb_loadbalancer_v2.this.vip_address
    }

    output "pools" {
      value = { for key, pool in openstack_lb_pool_v2.this : key => pool.id }
    }
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: web
  annotations:
    kubernetes.io/ingress.class: terraform
    terraform.ingress.kubernetes.io/template: passthrough
    vars.hawser.dev/port: "8443"
spec:
  defaultBackend:
    service: {name: web, port: {name: http}}
