# Expected: render names the policy that Hawser would not enforce, and --strict fails.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: alb}
spec: {controllerName: hawser.dev/gateway}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge}
spec:
  gatewayClassName: alb
  listeners:
    - {name: http, protocol: HTTP, port: 80}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: staff}
spec:
  parentRefs: [{name: edge}]
  hostnames: [staff.example.com]
  rules:
    - backendRefs: [{name: staff, port: 80}]
---
apiVersion: v1
kind: Service
metadata: {name: staff}
spec: {type: NodePort, selector: {app: staff}, ports: [{name: http, port: 80, targetPort: 8080}]}
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: SecurityPolicy
metadata: {name: sign-in}
spec:
  targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: staff}]
  basicAuth: {users: {name: staff-passwords}}
