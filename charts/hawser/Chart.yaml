apiVersion: v2
name: hawser
description: Ties Kubernetes Services to load balancers outside the cluster
type: application
# `make dist` replaces both with the release's version.
version: 0.1.0
appVersion: 0.1.0
# The spread of the replicas and their PodDisruptionBudget use fields that came with 1.27.
kubeVersion: ">=1.27.0-0"
keywords: [load-balancer, target-group, octavia, haproxy, ingress]
annotations:
  licenses: Apache-2.0
