apiVersion: hawser.dev/v1beta1
kind: TargetLedger
metadata:
  name: aws-web-d914e35cdf94e56e
  labels: {hawser.dev/pool: "90e54338e15e4eab"}
spec:
  formatVersion: 3
  cluster: 5f0c7a52-6f0e-4a0e-9c55-0d0b6d3f1a11
  pool: {cloud: aws, id: "arn:aws:elasticloadbalancing:eu-west-1:123456789012:targetgroup/web/0123456789abcdef", family: IPv4, network: vpc-1, balancer: Application, protocol: TCP, ranges: [10.0.0.0/16]}
  bindings:
  - {namespace: shop, name: old, deletionPolicy: Deregister, revision: abc, service: {name: web, port: 80}, version: 1a2b3c4d/1, created: 1767225000, withdrawn: true}
  - {namespace: shop, name: web, deletionPolicy: Deregister, revision: def, minServing: "25%", service: {name: web, port: 80}, version: 5e6f7a8b/2, created: 1767225500, inherited: true}
  rules:
  - {binding: 1, group: sg-1, protocol: tcp, fromPort: 8080, toPort: 8080, source: sg-2}
  contested: "192.168.0.1:80"
  holding: true
  count: 2
  targets:
  - {id: 10.0.0.1, port: 30080, bindings: [0, 1], revisions: [abc, earlier], node: node-1, nodePort: true, zone: all, misplaced: true, adopted: true, cause: Replaced, since: 1767225660000, uncounted: true, served: [1767225600000, 1767225659999]}
  - {id: 10.0.0.2, port: 8080, bindings: [1], via: shop/legacy, slice: legacy-1, mirrored: true, pod: web-2, podUID: 0a1b2c3d, pending: true, reused: true, handedOverAt: 1767225600000, trustedFrom: 1767225685000}
  - {id: 10.0.0.3, port: 8080, bindings: [1], pod: web-3, departed: true, cause: Retired, since: 1767225660000, served: [1767225600000, 1767225659999]}
  packedOthers: H4sIAAAAAAACA4uuVspMUbJSUDK0NNIzNLPQM9AzVNJRUCrILyoBClsYANlJmXkpmXnpxUB+XmlODlCkOLWoLBWkLdrQ3MzcyMjUzAAEdBQMYmt1FDCNNCJsZHJiaXEqSFdQaklmEdBwkDWZeckgMZglZhBLlFLLMpNLMvPzQMqdUtNL85Sw2mpMO1td8vNSlWpjAUAeTuQ+AQAA
