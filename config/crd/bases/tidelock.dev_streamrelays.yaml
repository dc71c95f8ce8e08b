---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: streamrelays.tidelock.dev
spec:
  group: tidelock.dev
  names:
    categories:
    - tidelock
    kind: StreamRelay
    listKind: StreamRelayList
    plural: streamrelays
    shortNames:
    - srl
    singular: streamrelay
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.verdict
      name: Verdict
      type: string
    - jsonPath: .status.trust
      name: Trust
      type: string
    - jsonPath: .status.instances.total
      name: Instances
      type: integer
    - jsonPath: .status.instances.running
      name: Running
      type: integer
    - jsonPath: .status.clients
      name: Clients
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.open.count
      name: Open-Findings
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .status.grants
      name: Grants
      priority: 1
      type: integer
    - jsonPath: .status.revokeWithin
      name: Revoke-Within
      priority: 1
      type: string
    - jsonPath: .spec.broker.url
      name: Broker
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          A StreamRelay gives MQTT topics end-to-end encryption beside a stock broker. The TEE of each selected node
          opens what publishers have sealed, and seals it again for each subscriber that may have it.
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
            description: |-
              StreamRelaySpec is a relay's nodes, broker and topics. Its clients are the StreamClients that name it.
              `tidelock check` validates one without a cluster.
            properties:
              broker:
                description: Broker carries the sealed messages.
                properties:
                  url:
                    description: |-
                      URL is the broker's address, as the node's agent reaches it: mqtt://HOST[:PORT], or mqtts:// for TLS.
                      A login goes in files on the node, and never here.
                    maxLength: 1024
                    type: string
                    x-kubernetes-validations:
                    - message: holds a login, and a relay is no secret; put the login
                        in files on the node
                      rule: '!self.contains(''@'')'
                required:
                - url
                type: object
              freshness:
                description: |-
                  Freshness is how long the evidence of a message may take to reach the centre, from the moment
                  it was published. A later verdict is Stale. The default is 10s.
                maxLength: 32
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+$
                type: string
                x-kubernetes-validations:
                - message: must be longer than 0s
                  rule: self.matches('[1-9]')
              placement:
                description: Placement selects the nodes, each of which runs its own
                  instance. The default is every approved node.
                properties:
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: NodeSelector holds the labels that a node must all
                      have.
                    maxProperties: 32
                    type: object
                type: object
              revokeWithin:
                description: |-
                  RevokeWithin is how soon a removed client is shut out even if a node holds the change back. A node that is cut
                  off from the centre stops relaying within it too. The default is 1h, and status.revokeWithin is what holds.
                maxLength: 32
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+$
                type: string
                x-kubernetes-validations:
                - message: must be longer than 0s
                  rule: self.matches('[1-9]')
              rotateKeysEvery:
                description: RotateKeysEvery is how long publishers and nodes seal
                  under one key. It is at least 1s, and the default is 1h.
                maxLength: 32
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+$
                type: string
                x-kubernetes-validations:
                - message: must be longer than 0s
                  rule: self.matches('[1-9]')
              secureMemory:
                description: SecureMemory is the relay's budget on each node, from
                  768Ki to 64Gi. More of it caches more clients' keys. The default
                  is 2Mi.
                maxLength: 16
                pattern: ^[0-9]{1,9}(\.[0-9]{1,3})?([KMG]i|[kMG])$
                type: string
                x-kubernetes-validations:
                - message: must be from 768Ki to 64Gi
                  rule: '!isQuantity(self) || !quantity(self).isLessThan(quantity(''768Ki''))
                    && !quantity(self).isGreaterThan(quantity(''64Gi''))'
              suspend:
                description: Suspend stops the relay on every node.
                type: boolean
              topics:
                description: Topics are the filters of all that the relay carries.
                  A client's grant counts only within them.
                items:
                  description: 'A TopicFilter is MQTT''s: + stands for one level,
                    and # for all the rest. YAML takes a bare # for a comment, so
                    quote it.'
                  maxLength: 256
                  minLength: 1
                  type: string
                  x-kubernetes-validations:
                  - message: 'must have + only as a whole level, and # only as the
                      last'
                    rule: self.matches('^(([+]|[^+#/]*)/)*([+#]|[^+#/]*)$')
                maxItems: 32
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
            required:
            - broker
            - topics
            type: object
          status:
            default:
              observedGeneration: -1
            description: StreamRelayStatus sums up a relay's instances and its access
              list.
            properties:
              clients:
                description: Clients counts the StreamClients that are in the access
                  list.
                format: int32
                type: integer
              conditions:
                description: Conditions are Ready, and Reconciling or Stalled while
                  they hold. Pipelines and instances also have Verified.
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
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              grants:
                description: 'Grants counts the access list''s entries: one for each
                  client, direction and filter.'
                format: int32
                type: integer
              instances:
                description: Instances counts the nodes that are selected and approved.
                properties:
                  reachable:
                    description: Reachable instances are on a node that is Attested.
                    format: int32
                    type: integer
                  running:
                    description: Running instances are reachable, and have proved
                      that they run their current plan.
                    format: int32
                    type: integer
                  total:
                    description: Total is the number of instances.
                    format: int32
                    type: integer
                  verified:
                    description: Verified instances have that verdict.
                    format: int32
                    type: integer
                required:
                - reachable
                - running
                - total
                - verified
                type: object
              lastCompiledSpec:
                description: LastCompiledSpec is the newest spec that compiled. It
                  stays in force while a later one does not.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              open:
                description: Open is the sum of the instances' open findings. It is
                  absent while there are none.
                properties:
                  count:
                    description: Count is the number of open findings.
                    format: int64
                    type: integer
                  incorrect:
                    description: Incorrect is how many of them belong to an Incorrect
                      verdict.
                    format: int64
                    type: integer
                required:
                - count
                - incorrect
                type: object
              results:
                description: Results counts the instances' verdicts.
                properties:
                  incorrect:
                    format: int64
                    type: integer
                  partial:
                    format: int64
                    type: integer
                  pending:
                    format: int64
                    type: integer
                  stale:
                    format: int64
                    type: integer
                  verified:
                    format: int64
                    type: integer
                required:
                - incorrect
                - partial
                - pending
                - stale
                - verified
                type: object
              revision:
                description: Revision is the highest that the operator has reserved
                  for a plan.
                format: int64
                minimum: 0
                type: integer
                x-kubernetes-validations:
                - message: a revision never goes back
                  rule: self >= oldSelf
              revokeWithin:
                description: |-
                  RevokeWithin is the time that is in force: spec.revokeWithin, but at least twice the AttestationPolicy's
                  attestEvery, and at most its certificateLifetime.
                maxLength: 32
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+$
                type: string
              trust:
                description: Trust is the weakest among the instances.
                enum:
                - hardware
                - development
                - simulated
                type: string
              updatedAt:
                description: UpdatedAt is when the operator last wrote this status.
                format: date-time
                type: string
              validUntil:
                description: |-
                  ValidUntil is when this status turns Stale, should the operator stop renewing it.
                  A status that is Stale or Pending claims nothing, and has none.
                format: date-time
                type: string
              verdict:
                description: Verdict is the worst among the instances.
                enum:
                - Verified
                - Pending
                - Stale
                - Partial
                - Incorrect
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
