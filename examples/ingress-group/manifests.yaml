apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: hawser
spec:
  controller: hawser.dev/ingress
---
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
apiVersion: v1
kind: Service
metadata:
  name: blog
spec:
  type: NodePort
  selector: {app: blog}
  ports:
    - {name: http, port: 80, targetPort: 8080}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: tcp-ports
data:
  "8080": web:http
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: web
  annotations:
    hawser.dev/group: site
    hawser.dev/floating-ip: 203.0.113.10
    hawser.dev/x-forwarded-headers: "true"
    terraform.ingress.kubernetes.io/tcp-configmap: tcp-ports
spec:
  ingressClassName: hawser
  defaultBackend:
    service: {name: web, port: {name: http}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: blog
  annotations:
    hawser.dev/group: site
spec:
  ingressClassName: hawser
  rules:
    - host: blog.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: blog, port: {name: http}}
