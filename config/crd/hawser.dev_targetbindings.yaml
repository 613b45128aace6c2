---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: targetbindings.hawser.dev
spec:
  group: hawser.dev
  names:
    categories:
    - hawser
    kind: TargetBinding
    listKind: TargetBindingList
    plural: targetbindings
    shortNames:
    - tb
    - tbind
    singular: targetbinding
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.service.name
      name: Service
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Serving")].status
      name: Serving
      type: string
    - jsonPath: .status.targets.wanted
      name: Wanted
      type: integer
    - jsonPath: .status.targets.registered
      name: Registered
      type: integer
    - jsonPath: .status.targets.healthy
      name: Healthy
      type: integer
    - jsonPath: .status.targets.held
      name: Held
      type: integer
    - jsonPath: .status.targets.foreign
      name: Foreign
      type: integer
    - jsonPath: .status.mode
      name: Mode
      priority: 1
      type: string
    - jsonPath: .status.pool
      name: Pool
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: TargetBinding keeps a load balancer's pool filled with the targets
          of a Service.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: TargetBindingSpec names a Service and a pool.
            properties:
              aws:
                description: AWS names a target group.
                properties:
                  externalID:
                    maxLength: 1224
                    type: string
                  networking:
                    description: Networking lists the rules that the targets' security
                      groups need. It is served with --security-groups.
                    properties:
                      ingress:
                        description: Ingress lists the inbound rules that each target's
                          security group needs.
                        items:
                          description: NetworkingRule opens each of its ports to each
                            of its sources.
                          properties:
                            from:
                              items:
                                description: NetworkingPeer is a source of traffic.
                                  Exactly one field is set.
                                properties:
                                  ipBlock:
                                    description: IPBlock is a range of IPv4 or IPv6
                                      addresses.
                                    properties:
                                      cidr:
                                        type: string
                                    required:
                                    - cidr
                                    type: object
                                  securityGroup:
                                    description: SecurityGroup is usually the load
                                      balancer's.
                                    properties:
                                      groupID:
                                        type: string
                                    required:
                                    - groupID
                                    type: object
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            ports:
                              description: Ports defaults to all ports of TCP, as
                                far as Hawser may open them.
                              items:
                                description: NetworkingPort is one port, or all ports
                                  of a protocol.
                                properties:
                                  port:
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    description: Port is a number, the name of a port
                                      of the pod, or traffic-port for the port of
                                      each target. It defaults to all ports.
                                    x-kubernetes-int-or-string: true
                                  protocol:
                                    description: Protocol defaults to TCP.
                                    enum:
                                    - TCP
                                    - UDP
                                    type: string
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - from
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                    type: object
                  region:
                    description: Region goes with targetGroupName. It defaults to
                      the region of Hawser's environment.
                    maxLength: 64
                    type: string
                  roleARN:
                    description: RoleARN is assumed for every call, to reach a group
                      in another account.
                    maxLength: 2048
                    type: string
                  targetGroupARN:
                    maxLength: 2048
                    minLength: 1
                    type: string
                  targetGroupName:
                    description: TargetGroupName is looked up until it exists, and
                      again when the group is recreated.
                    maxLength: 32
                    minLength: 1
                    type: string
                  zone:
                    default: Auto
                    description: Zone applies to addresses outside the group's VPC.
                      Auto uses "all", and the node's zone where that is refused.
                    enum:
                    - Auto
                    - All
                    - Node
                    type: string
                type: object
                x-kubernetes-validations:
                - message: set exactly one of targetGroupARN and targetGroupName
                  rule: has(self.targetGroupARN) != has(self.targetGroupName)
                - message: externalID needs roleARN
                  rule: '!has(self.externalID) || has(self.roleARN)'
              credentials:
                description: Credentials names one of the configuration's credentials.
                  Without it, Hawser's own are used.
                maxLength: 253
                type: string
              deletionPolicy:
                default: Deregister
                description: |-
                  DeletionPolicy is Deregister or Retain. It applies when the binding or its Service is
                  deleted, and when the binding is pointed at another pool.
                enum:
                - Deregister
                - Retain
                type: string
              drain:
                description: Drain sets how long a terminating pod keeps serving.
                properties:
                  delay:
                    description: Delay is a duration such as 30s, at most 1h. 0s adds
                      no sleep.
                    maxLength: 32
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                    x-kubernetes-validations:
                    - message: the delay is at most 1h
                      rule: duration(self) <= duration('1h')
                type: object
              haproxy:
                description: HAProxy names a backend of a set of HAProxies.
                properties:
                  backend:
                    description: Backend is the name of a backend or listen section.
                    maxLength: 253
                    pattern: ^[A-Za-z0-9_.:-]+$
                    type: string
                  name:
                    description: Name is that of a set under haproxy in Hawser's configuration.
                    maxLength: 63
                    pattern: ^[A-Za-z0-9_.:-]+$
                    type: string
                  weight:
                    description: |-
                      Weight is this binding's part of the backend's requests, against the other bindings that have one.
                      Hawser keeps the servers' weights so that it holds however many servers each has. 0 means no requests.
                    format: int32
                    maximum: 16000000
                    minimum: 0
                    type: integer
                required:
                - backend
                - name
                type: object
                x-kubernetes-validations:
                - message: weight cannot be removed, since new servers would then
                    get next to no requests; give the bindings the weights that you
                    want
                  rule: has(self.weight) || !has(oldSelf.weight) || self.name != oldSelf.name
                    || self.backend != oldSelf.backend
              minServing:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  MinServing is the floor: how many serving targets the pool keeps when pods fail their probes or
                  nodes are tainted. It is a count, or a percentage of the most that served in the last ten minutes.
                  The default is 50%, and 0 turns the floor off.
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: minServing is a count such as 2, without quotes, or a percentage
                    from 0% to 100%
                  rule: 'type(self) == int ? self >= 0 : self.matches(''^(100|[1-9]?[0-9])%$'')'
              mode:
                default: Auto
                description: 'Mode picks the targets: pods, the nodes that run them,
                  or nodes at the node port.'
                enum:
                - Auto
                - Pod
                - Host
                - NodePort
                type: string
              nodeSelector:
                description: NodeSelector limits the nodes in NodePort mode.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              octavia:
                description: Octavia names an OpenStack pool.
                properties:
                  monitorPort:
                    description: MonitorPort is where the pool's monitor checks each
                      member that Hawser adds. It defaults to the member's own port.
                    format: int32
                    maximum: 65535
                    minimum: 1
                    type: integer
                  poolID:
                    maxLength: 64
                    minLength: 1
                    type: string
                  subnetID:
                    description: SubnetID is the members' subnet. It defaults to the
                      load balancer's.
                    maxLength: 64
                    type: string
                  weight:
                    description: |-
                      Weight is this binding's part of the pool's requests, against the other bindings that have one.
                      Hawser keeps the members' weights so that it holds however many members each has. 0 means no requests.
                    format: int32
                    maximum: 16000000
                    minimum: 0
                    type: integer
                required:
                - poolID
                type: object
                x-kubernetes-validations:
                - message: weight cannot be removed, since new members would then
                    get next to no requests; give the bindings the weights that you
                    want
                  rule: has(self.weight) || !has(oldSelf.weight) || self.poolID !=
                    oldSelf.poolID
              ownership:
                default: Shared
                description: Ownership is Shared to leave other owners' targets alone,
                  or Exclusive to remove them.
                enum:
                - Shared
                - Exclusive
                type: string
              service:
                description: Service is in the binding's namespace.
                properties:
                  name:
                    maxLength: 63
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  port:
                    anyOf:
                    - type: integer
                    - type: string
                    description: Port is a name or a number. It may be left out when
                      the Service has one port.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: a port number is between 1 and 65535
                      rule: type(self) != int || (self >= 1 && self <= 65535)
                required:
                - name
                type: object
              suspend:
                description: Suspend stops the binding's cloud writes.
                type: boolean
            required:
            - service
            type: object
            x-kubernetes-validations:
            - message: set exactly one of aws, octavia and haproxy
              rule: '[has(self.aws), has(self.octavia), has(self.haproxy)].exists_one(set,
                set)'
          status:
            default: {}
            description: TargetBindingStatus is what Hawser last saw.
            properties:
              balancer:
                description: Balancer is the kind of load balancer, when known. It
                  sets the default drain delay.
                type: string
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              drains:
                description: Drains names the Drains that take targets of this binding,
                  or would if something else served.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              mode:
                description: Mode is the mode in effect, with Auto resolved.
                enum:
                - Auto
                - Pod
                - Host
                - NodePort
                type: string
              observedGeneration:
                default: -1
                description: ObservedGeneration starts at -1, since kstatus reads
                  an empty status as healthy.
                format: int64
                type: integer
              pool:
                description: Pool is the resolved ARN or ID.
                type: string
              problems:
                items:
                  description: Problem is what is wrong with one target.
                  properties:
                    message:
                      type: string
                    reason:
                      type: string
                    target:
                      type: string
                  required:
                  - reason
                  - target
                  type: object
                maxItems: 10
                type: array
                x-kubernetes-list-type: atomic
              rules:
                description: Rules is set while Hawser keeps the security group rules
                  of aws.networking.
                properties:
                  present:
                    description: Present counts the wanted rules that are in place.
                    format: int32
                    type: integer
                  wanted:
                    description: Wanted rules follow from aws.networking and from
                      the targets' security groups.
                    format: int32
                    type: integer
                required:
                - present
                - wanted
                type: object
              targets:
                description: TargetCounts counts a binding's targets.
                properties:
                  drained:
                    description: Drained counts the targets that a Drain takes, less
                      those that are Held.
                    format: int32
                    type: integer
                  draining:
                    description: Draining counts the pool's targets that are on their
                      way out.
                    format: int32
                    type: integer
                  foreign:
                    description: Foreign counts the pool's targets that this cluster
                      does not own.
                    format: int32
                    type: integer
                  healthy:
                    description: Healthy counts the wanted targets that pass the load
                      balancer's check.
                    format: int32
                    type: integer
                  held:
                    description: Held counts the binding's targets that are no longer
                      wanted, yet stay in the pool. Problems says why.
                    format: int32
                    type: integer
                  registered:
                    description: Registered counts the wanted targets that are in
                      the pool.
                    format: int32
                    type: integer
                  unchecked:
                    description: Unchecked counts the wanted targets that get traffic
                      from a pool with no health check.
                    format: int32
                    type: integer
                  wanted:
                    description: Wanted targets follow from the Service.
                    format: int32
                    type: integer
                required:
                - draining
                - foreign
                - healthy
                - registered
                - wanted
                type: object
              unprotectedPods:
                description: |-
                  UnprotectedPods counts the pods that lack the readiness gate, or may stop before the drain delay is over.
                  It is not set where protection is disabled, or the webhook is off.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
