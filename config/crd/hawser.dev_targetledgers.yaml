---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: targetledgers.hawser.dev
spec:
  group: hawser.dev
  names:
    categories:
    - hawser
    kind: TargetLedger
    listKind: TargetLedgerList
    plural: targetledgers
    shortNames:
    - tl
    - tledger
    singular: targetledger
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.count
      name: Targets
      type: integer
    - jsonPath: .spec.pool.id
      name: Pool
      type: string
    - jsonPath: .spec.cluster
      name: Cluster
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: |-
          TargetLedger records which targets of one pool this cluster registered.
          Hawser writes it, in its own namespace. Do not edit it.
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
            description: TargetLedgerSpec holds all that cleaning up a pool needs.
            properties:
              bindings:
                items:
                  description: LedgerBinding is what cleaning up needs to know of
                    a binding that may be gone by then.
                  properties:
                    created:
                      format: int64
                      type: integer
                    credentials:
                      type: string
                    definition:
                      description: |-
                        Definition is the UID of the TargetBinding CRD. If it differs now, the
                        binding went with its CRD, and nobody asked for its targets to go.
                      type: string
                    deletionPolicy:
                      description: DeletionPolicy says what happens to a binding's
                        targets when it goes.
                      enum:
                      - Deregister
                      - Retain
                      type: string
                    externalID:
                      type: string
                    inherited:
                      description: Inherited means that the ledger has the targets
                        that another controller left to it.
                      type: boolean
                    letGo:
                      description: LetGo means that it has left targets in the pool
                        as foreign ones, which still need its security group rules.
                      type: boolean
                    minServing:
                      description: MinServing is the binding's floor, as text. Since
                        format 2.
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                    noClaim:
                      description: 'NoClaim means that it does not make its namespace
                        an owner of the pool: it is refused, or gone.'
                      type: boolean
                    revision:
                      description: Revision is a hash of the Service's selector and
                        port.
                      type: string
                    roleARN:
                      type: string
                    service:
                      description: Service is what the binding resolved to when it
                        last worked. Since format 2.
                      properties:
                        autoMode:
                          description: AutoMode is set if the mode Auto was resolved
                            by what the pool held when the binding was new.
                          enum:
                          - Auto
                          - Pod
                          - Host
                          - NodePort
                          type: string
                        lostLabels:
                          description: LostLabels means that the last pods of that
                            selector lived on, with other labels.
                          type: boolean
                        name:
                          type: string
                        port:
                          format: int32
                          type: integer
                        portName:
                          type: string
                        portRef:
                          description: PortRef is the binding's spec.service.port.
                            Port and PortName are the port that it meant.
                          type: string
                        selector:
                          description: |-
                            Selector is the last of the Service's selectors that had pods, unless those have gone by themselves.
                            It tells a selector that has lost its pods from a workload that was scaled to zero.
                          type: string
                      type: object
                    sourceKind:
                      description: SourceKind and SourceName name the object that
                        the binding was generated from.
                      type: string
                    sourceName:
                      type: string
                    suspended:
                      type: boolean
                    switchedAt:
                      description: SwitchedAt is when that last changed. Only formats
                        1 and 2 have it.
                      format: date-time
                      type: string
                    version:
                      description: Version changes with each edit of the binding.
                        Created is when it was made, in seconds since 1970.
                      type: string
                    withdrawn:
                      description: Withdrawn means that it is known to have been deleted
                        or moved on purpose.
                      type: boolean
                    zone:
                      description: Zone is the binding's aws.zone. Since format 2.
                      enum:
                      - Auto
                      - All
                      - Node
                      type: string
                  required:
                  - deletionPolicy
                  - name
                  - namespace
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              cluster:
                description: Cluster is the UID of the kube-system namespace of the
                  cluster that wrote it.
                type: string
              contested:
                description: Contested names a foreign target that came back after
                  Exclusive had removed it.
                type: string
              count:
                description: Count is the number of targets.
                format: int32
                type: integer
              formatVersion:
                description: FormatVersion is the version of this record. A ledger
                  of a newer version is never overwritten.
                format: int32
                minimum: 1
                type: integer
              holding:
                description: Holding means that a target which serves is held, so
                  that time does not lower the floor.
                type: boolean
              packedOthers:
                description: PackedOthers lists the foreign targets, as PackedTargets
                  does ours. They count towards the floor.
                format: byte
                type: string
              packedTargets:
                description: PackedTargets takes the place of a long list of targets.
                  It is that list as gzipped JSON.
                format: byte
                type: string
              peak:
                description: Peak is set while fewer targets serve than did a short
                  while ago. Only format 2 has it.
                properties:
                  at:
                    format: date-time
                    type: string
                  holding:
                    description: Holding means that the floor holds a target, so that
                      the peak does not expire.
                    type: boolean
                  unlisted:
                    description: Unlisted counts the targets that served then and
                      are not in the ledger, such as foreign ones.
                    format: int32
                    type: integer
                required:
                - at
                type: object
              pool:
                description: |-
                  LedgerPool names the pool, with those of its facts that cannot change, so
                  that a new leader needs no cloud read before it acts.
                properties:
                  assumed:
                    description: Assumed means that the cloud would not describe the
                      pool.
                    type: boolean
                  balancer:
                    description: Balancer is the kind of load balancer that a pool
                      belongs to.
                    type: string
                  checkPort:
                    description: CheckPort is the port of its health check, or 0 for
                      each target's own. Since format 3.
                    format: int32
                    type: integer
                  cloud:
                    type: string
                  family:
                    type: string
                  id:
                    maxLength: 2048
                    type: string
                  instances:
                    type: boolean
                  network:
                    type: string
                  protocol:
                    description: Protocol is TCP, UDP or SCTP. Since format 2.
                    type: string
                  quic:
                    description: QUIC means that its targets have server IDs. Since
                      format 2.
                    type: boolean
                  ranges:
                    description: Ranges are the addresses of its network, if they
                      have been read. Since format 3.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                required:
                - cloud
                - id
                type: object
              rules:
                description: Rules are the bindings' security group rules. Since format
                  2.
                items:
                  description: LedgerRule is an inbound rule that this cluster may
                    have made or tagged.
                  properties:
                    binding:
                      description: Binding is a position in the ledger's list of bindings.
                      format: int32
                      type: integer
                    fromPort:
                      format: int32
                      type: integer
                    group:
                      type: string
                    protocol:
                      type: string
                    source:
                      description: Source is a security group's ID or a CIDR range.
                      type: string
                    targetPort:
                      description: |-
                        TargetPort is that of the targets which need it, and -1 if none does. A rule is listed once for each.
                        Since format 3.
                      format: int32
                      type: integer
                    toPort:
                      format: int32
                      type: integer
                  required:
                  - binding
                  - fromPort
                  - group
                  - protocol
                  - source
                  - toPort
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              targets:
                items:
                  description: LedgerTarget is one target that this cluster registered
                    or adopted.
                  properties:
                    adopted:
                      description: Adopted means that it was in the pool before a
                        binding wanted it.
                      type: boolean
                    bindings:
                      description: Bindings are positions in the ledger's list of
                        bindings.
                      items:
                        format: int32
                        type: integer
                      type: array
                      x-kubernetes-list-type: atomic
                    cause:
                      description: Cause is why it is not wanted, and Since is when
                        that began to apply.
                      type: string
                    departed:
                      description: Departed means that it is no longer ours, and is
                        listed only because it counts towards the floor.
                      type: boolean
                    eviction:
                      description: Eviction is Begun or Done for a foreign target
                        that Exclusive removes.
                      type: string
                    handedOverAt:
                      format: int64
                      type: integer
                    healthFrom:
                      description: HealthFrom is when the target's health stops being
                        that of an earlier pod at its address.
                      format: date-time
                      type: string
                    id:
                      type: string
                    inPeak:
                      description: InPeak means that it served at the ledger's peak.
                        Only format 2 has it.
                      type: boolean
                    mirrored:
                      type: boolean
                    misplaced:
                      description: Misplaced means that its zone is from before the
                        binding's was changed.
                      type: boolean
                    node:
                      description: Node is set if the target is a node.
                      type: string
                    nodePort:
                      description: NodePort means that its port is the Service's node
                        port.
                      type: boolean
                    nodeUID:
                      description: NodeUID is the start of the node's UID, which tells
                        it from a later node of the same name.
                      type: string
                    pending:
                      description: Pending means that a registration may be on its
                        way.
                      type: boolean
                    pod:
                      type: string
                    podUID:
                      description: PodUID is the start of the pod's UID, which tells
                        it from a later pod of the same name.
                      type: string
                    port:
                      format: int32
                      type: integer
                    removed:
                      description: Removed means that it was deregistered while a
                        registration may still have been on its way.
                      type: boolean
                    reused:
                      description: Reused means that more than one pod has answered
                        there, and HandedOverAt is when the last began to.
                      type: boolean
                    revisions:
                      description: |-
                        Revisions has, for each of Bindings, the revision that last wanted the target.
                        It is left out if those are the bindings' present ones.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    served:
                      description: Served has the start and the end of each time at
                        which it counted towards the floor. An end of 0 means not
                        yet.
                      items:
                        format: int64
                        type: integer
                      type: array
                      x-kubernetes-list-type: atomic
                    serverID:
                      description: ServerID is set in a QUIC group.
                      type: string
                    since:
                      format: int64
                      type: integer
                    slice:
                      description: Slice is the EndpointSlice that lists it, if that
                        is hand-written. Mirrored means that Kubernetes copies that.
                      type: string
                    trustedFrom:
                      description: TrustedFrom takes the place of HealthFrom.
                      format: int64
                      type: integer
                    uncounted:
                      description: Uncounted means that the next read of the pool
                        decides whether it served while it was still wanted.
                      type: boolean
                    via:
                      description: |-
                        Via is the namespace and name of the Service through which it was wanted.
                        It is left out if that is the Service of its first binding.
                      type: string
                    zone:
                      type: string
                  required:
                  - bindings
                  - id
                  - port
                  type: object
                type: array
                x-kubernetes-list-type: atomic
            required:
            - cluster
            - formatVersion
            - pool
            type: object
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - message: a ledger's pool cannot change
              rule: self.pool.id == oldSelf.pool.id
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
