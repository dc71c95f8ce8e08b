---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: streamclients.tidelock.dev
spec:
  group: tidelock.dev
  names:
    categories:
    - tidelock
    kind: StreamClient
    listKind: StreamClientList
    plural: streamclients
    shortNames:
    - scl
    singular: streamclient
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.fingerprint
      name: Fingerprint
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A StreamClient is a sender, a reader, a publisher, a subscriber,
          or several of them. `tidelock client new` makes one with its key.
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
            description: StreamClientSpec is a public key, and what its holder may
              do with the pipelines and relays of its namespace.
            properties:
              publicKey:
                description: PublicKey is "tl1:" and 88 more characters.
                maxLength: 128
                type: string
                x-kubernetes-validations:
                - message: 'must be a public key, which is tl1: and 88 more characters;
                    the private key stays on the device'
                  rule: self.trim().matches('^tl1:[A-Za-z0-9_-]{88}$')
              publish:
                description: Publish lists the topics on which the client may publish
                  through a relay.
                items:
                  description: A RelayGrant makes a client a publisher or a subscriber
                    of one relay, on all of its nodes.
                  properties:
                    relay:
                      description: Relay names a StreamRelay in the client's namespace.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    topics:
                      description: Topics are filters. Each counts only as far as
                        it is within the relay's own.
                      items:
                        description: 'A TopicFilter is MQTT''s: + stands for one level,
                          and # for all the rest. YAML takes a bare # for a comment,
                          so quote it.'
                        maxLength: 256
                        minLength: 1
                        type: string
                        x-kubernetes-validations:
                        - message: 'must have + only as a whole level, and # only
                            as the last'
                          rule: self.matches('^(([+]|[^+#/]*)/)*([+#]|[^+#/]*)$')
                      maxItems: 256
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - relay
                  - topics
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              read:
                description: Read lists the pipelines whose results the client can
                  open, from all of their nodes.
                items:
                  description: A ReadGrant makes a client a reader of one pipeline.
                  properties:
                    pipeline:
                      description: Pipeline names a StreamPipeline in the client's
                        namespace.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                  required:
                  - pipeline
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-type: atomic
              send:
                description: Send lists where the client may send rows. An instance's
                  windows wait for each of its senders.
                items:
                  description: A SendGrant makes a client a sender of one instance.
                  properties:
                    node:
                      description: Node names the node whose instance takes the rows.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    pipeline:
                      description: Pipeline names a StreamPipeline in the client's
                        namespace.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    source:
                      description: Source names one of the pipeline's sources. It
                        may be left out when there is only one.
                      maxLength: 63
                      type: string
                  required:
                  - node
                  - pipeline
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-type: atomic
              subscribe:
                description: Subscribe lists the topics whose messages a relay seals
                  for the client.
                items:
                  description: A RelayGrant makes a client a publisher or a subscriber
                    of one relay, on all of its nodes.
                  properties:
                    relay:
                      description: Relay names a StreamRelay in the client's namespace.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    topics:
                      description: Topics are filters. Each counts only as far as
                        it is within the relay's own.
                      items:
                        description: 'A TopicFilter is MQTT''s: + stands for one level,
                          and # for all the rest. YAML takes a bare # for a comment,
                          so quote it.'
                        maxLength: 256
                        minLength: 1
                        type: string
                        x-kubernetes-validations:
                        - message: 'must have + only as a whole level, and # only
                            as the last'
                          rule: self.matches('^(([+]|[^+#/]*)/)*([+#]|[^+#/]*)$')
                      maxItems: 256
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - relay
                  - topics
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
            required:
            - publicKey
            type: object
          status:
            default:
              observedGeneration: -1
            description: StreamClientStatus says whether all of a client's grants
              are in force.
            properties:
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
              fingerprint:
                description: Fingerprint is that of the public key.
                maxLength: 71
                pattern: ^sha256:[0-9a-f]{64}$
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
