cluster-name: production
classes:
  alb:
    module: aws
    variables:
      subnet_ids: [subnet-0aaaaaaaaaaaaaaaa, subnet-0bbbbbbbbbbbbbbbb]
      health_check: {path: /healthz}
