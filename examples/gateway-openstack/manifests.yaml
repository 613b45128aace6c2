apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: hawser
spec:
  controllerName: hawser.dev/gateway
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: edge
spec:
  gatewayClassName: hawser
  listeners:
    - {name: http, protocol: HTTP, port: 80}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: shop
spec:
  parentRefs:
    - name: edge
  hostnames: [shop.example.com]
  rules:
    # Testers always get the canary.
    - matches:
        - headers: [{name: x-canary, value: always}]
      backendRefs:
        - {name: canary, port: 80}
    # Everyone else gets it one time in ten.
    - backendRefs:
        - {name: stable, port: 80, weight: 90}
        - {name: canary, port: 80, weight: 10}
---
# The pods are the members. If the load balancer cannot reach them, make these two Services NodePort.
apiVersion: v1
kind: Service
metadata:
  name: stable
spec:
  selector: {app: shop, track: stable}
  ports:
    - {name: http, port: 80, targetPort: 8080}
---
apiVersion: v1
kind: Service
metadata:
  name: canary
spec:
  selector: {app: shop, track: canary}
  ports:
    - {name: http, port: 80, targetPort: 8080}
