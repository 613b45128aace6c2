# The fields of the AWS Load Balancer Controller's TargetGroupBinding, written out for our tests.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: targetgroupbindings.elbv2.k8s.aws
spec:
  group: elbv2.k8s.aws
  scope: Namespaced
  names: {kind: TargetGroupBinding, plural: targetgroupbindings}
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: SERVICE-NAME, type: string, jsonPath: .spec.serviceRef.name}
        - {name: SERVICE-PORT, type: string, jsonPath: .spec.serviceRef.port}
        - {name: TARGET-TYPE, type: string, jsonPath: .spec.targetType}
        - {name: AGE, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [serviceRef]
              properties:
                serviceRef:
                  type: object
                  required: [name, port]
                  properties:
                    name: {type: string}
                    port: {x-kubernetes-int-or-string: true}
                targetGroupARN: {type: string}
                targetGroupName: {type: string}
                targetType: {type: string, enum: [instance, ip]}
                targetGroupProtocol: {type: string, enum: [HTTP, HTTPS, TCP, TLS, UDP, TCP_UDP, QUIC, TCP_QUIC]}
                ipAddressType: {type: string, enum: [ipv4, ipv6]}
                vpcID: {type: string}
                multiClusterTargetGroup: {type: boolean}
                iamRoleArnToAssume: {type: string}
                assumeRoleExternalId: {type: string}
                nodeSelector: {type: object, x-kubernetes-preserve-unknown-fields: true}
                networking:
                  type: object
                  properties:
                    ingress:
                      type: array
                      items:
                        type: object
                        properties:
                          from:
                            type: array
                            items:
                              type: object
                              properties:
                                ipBlock: {type: object, properties: {cidr: {type: string}}}
                                securityGroup: {type: object, properties: {groupID: {type: string}}}
                          ports:
                            type: array
                            items:
                              type: object
                              properties:
                                protocol: {type: string}
                                port: {x-kubernetes-int-or-string: true}
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                conditions:
                  type: array
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string, minLength: 1}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer, format: int64}
