---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: drains.hawser.dev
spec:
  group: hawser.dev
  names:
    categories:
    - hawser
    kind: Drain
    listKind: DrainList
    plural: drains
    singular: drain
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.keep
      name: Keep
      type: string
    - jsonPath: .spec.force
      name: Force
      type: boolean
    - jsonPath: .status.targets.matching
      name: Matching
      type: integer
    - jsonPath: .status.targets.remaining
      name: Remaining
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Drained")].status
      name: Drained
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: |-
          Drain takes this cluster's targets out of their pools, while their pods keep running.
          Deleting it brings them back.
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
            default: {}
            description: Spec says which targets a Drain matches, and how many of
              them stay.
            properties:
              force:
                description: Force takes the targets at once, whatever the floor says,
                  and also where nothing else serves.
                type: boolean
              keep:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  Keep is how many of the matching targets stay in each pool: a count, or a percentage that is rounded up.
                  The default is 0.
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: keep is a count such as 2, without quotes, or a percentage
                    from 0% to 100%
                  rule: 'type(self) == int ? self >= 0 : self.matches(''^(100|[1-9]?[0-9])%$'')'
              namespaces:
                description: Namespaces are those of the bindings. The default is
                  all.
                items:
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 1000
                type: array
                x-kubernetes-list-type: atomic
              nodes:
                description: Nodes narrow it to these nodes, and the pods on them.
                items:
                  pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 1000
                type: array
                x-kubernetes-list-type: atomic
              pods:
                description: Pods narrow it to these pods, each written as NAMESPACE/NAME.
                items:
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?/[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 1000
                type: array
                x-kubernetes-list-type: atomic
              services:
                description: Services narrow it to the bindings of these Services,
                  each written as NAMESPACE/NAME.
                items:
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?/[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 1000
                type: array
                x-kubernetes-list-type: atomic
              zones:
                description: Zones are the names or IDs of zones, as the nodes' labels
                  have them. The default is all.
                items:
                  pattern: \S
                  type: string
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
            type: object
          status:
            default: {}
            description: Status is how far a Drain has got.
            properties:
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
              observedGeneration:
                default: -1
                description: ObservedGeneration starts at -1, since kstatus reads
                  an empty status as healthy.
                format: int64
                type: integer
              pools:
                description: Pools counts the pools that have matching targets.
                format: int32
                type: integer
              problems:
                description: Problems name the pools from which targets do not leave,
                  and the names in the spec that match nothing.
                items:
                  description: Problem is what keeps a Drain from taking targets.
                  properties:
                    message:
                      type: string
                    reason:
                      type: string
                    subject:
                      description: Subject is a pool's ARN or ID, or a name from the
                        spec after its kind, such as zone/NAME.
                      type: string
                  required:
                  - reason
                  - subject
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
              targets:
                description: Counts counts a Drain's targets over all pools.
                properties:
                  draining:
                    description: Draining counts those that were deregistered, and
                      whose connections the load balancer is finishing.
                    format: int32
                    type: integer
                  held:
                    description: Held counts the remaining ones that are not on their
                      way out. Problems says why.
                    format: int32
                    type: integer
                  joining:
                    format: int32
                    type: integer
                  kept:
                    description: Kept counts those that stay because of keep, and
                      Joining the kept ones that get no traffic yet.
                    format: int32
                    type: integer
                  matching:
                    description: Matching targets are this cluster's that the Drain's
                      spec selects.
                    format: int32
                    type: integer
                  remaining:
                    description: Remaining counts those that should leave and are
                      still registered.
                    format: int32
                    type: integer
                required:
                - draining
                - held
                - joining
                - kept
                - matching
                - remaining
                type: object
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
