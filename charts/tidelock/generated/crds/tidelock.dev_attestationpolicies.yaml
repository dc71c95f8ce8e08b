---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: attestationpolicies.tidelock.dev
spec:
  group: tidelock.dev
  names:
    categories:
    - tidelock
    kind: AttestationPolicy
    listKind: AttestationPolicyList
    plural: attestationpolicies
    shortNames:
    - atp
    singular: attestationpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .spec.backends
      name: Backends
      type: string
    - jsonPath: .spec.attestEvery
      name: Attest-Every
      type: string
    - jsonPath: .spec.quietAfter
      name: Quiet-After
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
        description: |-
          An AttestationPolicy says what the fleet accepts from its nodes. A cluster has at most one, named
          `default`. Having none is the same as having one with an empty spec.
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
            description: AttestationPolicySpec holds the accepted TEEs and keys, and
              how soon silence shows.
            properties:
              attestEvery:
                default: 1m
                description: AttestEvery is how often a node attests. Its evidence
                  is overdue after twice as long.
                maxLength: 32
                pattern: ^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]+)?(ms|s|m|h)){1,4})$
                type: string
                x-kubernetes-validations:
                - message: must be at least 1s
                  rule: 'self.endsWith(''d'') ? int(self.substring(0, size(self) -
                    1)) >= 1 : duration(self) >= duration(''1s'')'
              backends:
                default:
                - simulated
                - optee
                description: Backends are the accepted kinds of TEE.
                items:
                  description: Backend is a kind of TEE.
                  enum:
                  - simulated
                  - optee
                  type: string
                maxItems: 8
                minItems: 1
                type: array
                x-kubernetes-list-type: set
              builds:
                description: Builds are the accepted builds of the TA, the small one
                  and the one with Lua alike. With none, any build is accepted.
                items:
                  description: A Build identifies a build of the TA by 64 hex digits,
                    as a SecureNode's status shows it.
                  maxLength: 64
                  pattern: ^[0-9a-f]{64}$
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: set
              certificateLifetime:
                default: 24h
                description: |-
                  CertificateLifetime bounds both how long senders go on while a node is cut off from the
                  centre, and how long a revocation can take to reach them.
                maxLength: 32
                pattern: ^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]+)?(ms|s|m|h)){1,4})$
                type: string
                x-kubernetes-validations:
                - message: must be at least 1s
                  rule: 'self.endsWith(''d'') ? int(self.substring(0, size(self) -
                    1)) >= 1 : duration(self) >= duration(''1s'')'
              devices:
                description: Devices are device keys approved beforehand. A node may
                  have several.
                items:
                  description: A Device is one node's device key.
                  properties:
                    attestationKey:
                      description: AttestationKey pins the key of the board's attestation
                        pseudo-TA, by its fingerprint. The node must then give quotes.
                      maxLength: 71
                      pattern: ^sha256:[0-9a-f]{64}$
                      type: string
                    fingerprint:
                      description: Fingerprint is that of the node's device key.
                      maxLength: 71
                      pattern: ^sha256:[0-9a-f]{64}$
                      type: string
                    hardware:
                      description: |-
                        Hardware vouches that these keys are on a board with secure boot, secure memory and a secret hardware unique
                        key, which no evidence can show. It does nothing for a simulated node or a publicly known key.
                      type: boolean
                    luaFingerprint:
                      description: LuaFingerprint is that of the device key of the
                        node's TA with Lua. A simulated node needs none.
                      maxLength: 71
                      pattern: ^sha256:[0-9a-f]{64}$
                      type: string
                    node:
                      description: Node names the Kubernetes Node, which need not
                        exist yet.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                  required:
                  - fingerprint
                  - node
                  type: object
                  x-kubernetes-validations:
                  - message: the TA with Lua has a device key of its own
                    rule: '!has(self.luaFingerprint) || self.luaFingerprint != self.fingerprint'
                maxItems: 4096
                type: array
                x-kubernetes-list-type: atomic
              forbidLua:
                description: ForbidLua refuses the second, larger TA on every node.
                  Pipelines with Lua steps then do not run, and all others go on.
                type: boolean
              measurements:
                description: |-
                  Measurements are the accepted digests of the TA's memory. With any, a node that gives a quote must show
                  one of them. With none, no quote counts as measured evidence. They do not bind a node that gives no quote
                  and has no pinned attestation key.
                items:
                  description: A Measurement is OP-TEE's digest of the TA's read-only
                    memory, in 64 hex digits.
                  maxLength: 64
                  pattern: ^[0-9a-f]{64}$
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: set
              quietAfter:
                default: 30s
                description: QuietAfter is how long a node, a sender or the verifier
                  may say nothing before it shows as Stale.
                maxLength: 32
                pattern: ^([0-9]{1,4}d|([0-9]{1,5}(\.[0-9]+)?(ms|s|m|h)){1,4})$
                type: string
                x-kubernetes-validations:
                - message: must be at least 1s
                  rule: 'self.endsWith(''d'') ? int(self.substring(0, size(self) -
                    1)) >= 1 : duration(self) >= duration(''1s'')'
            type: object
            x-kubernetes-validations:
            - message: certificateLifetime must be at least twice attestEvery, or
                certificates would run out between attestations
              rule: '!has(self.attestEvery) || !has(self.certificateLifetime) || (self.certificateLifetime.endsWith(''d'')
                ? int(self.certificateLifetime.substring(0, size(self.certificateLifetime)
                - 1)) * int(duration(''24h'')) : int(duration(self.certificateLifetime)))
                >= 2 * (self.attestEvery.endsWith(''d'') ? int(self.attestEvery.substring(0,
                size(self.attestEvery) - 1)) * int(duration(''24h'')) : int(duration(self.attestEvery)))'
          status:
            default:
              observedGeneration: -1
            description: AttestationPolicyStatus says whether the operator has taken
              up the policy.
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
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
            type: object
        type: object
        x-kubernetes-validations:
        - message: a cluster has one AttestationPolicy, and its name is default
          rule: self.metadata.name == 'default'
    served: true
    storage: true
    subresources:
      status: {}
