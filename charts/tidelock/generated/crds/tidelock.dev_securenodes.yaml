---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: securenodes.tidelock.dev
spec:
  group: tidelock.dev
  names:
    categories:
    - tidelock
    kind: SecureNode
    listKind: SecureNodeList
    plural: securenodes
    shortNames:
    - sn
    singular: securenode
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.trust
      name: Trust
      type: string
    - jsonPath: .status.backend
      name: Backend
      type: string
    - jsonPath: .status.attestedAt
      name: Last-Attested
      type: date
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
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.lua.state
      name: Lua
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          A SecureNode is the TEE of the Node that has its name. The operator makes it when the node first
          attests, and a user approves its device key.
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
            description: SecureNodeSpec is a user's approval.
            properties:
              approvedFingerprint:
                description: |-
                  ApprovedFingerprint is that of the device key to accept from this node. `tidelock node approve`
                  sets it. Removing it withdraws the approval, unless the AttestationPolicy lists the node.
                maxLength: 71
                pattern: ^sha256:[0-9a-f]{64}$
                type: string
              attestationKey:
                description: |-
                  AttestationKey pins the key of the board's attestation pseudo-TA, by its fingerprint. The node must then give
                  quotes. `tidelock node approve` sets it if the node shows one.
                maxLength: 71
                pattern: ^sha256:[0-9a-f]{64}$
                type: string
              hardwareFingerprint:
                description: |-
                  HardwareFingerprint vouches that this device key is on a board with secure boot, secure memory and a secret
                  hardware unique key. `tidelock node approve --hardware` sets it. It names the key, so that it cannot pass
                  to the node's next one. It approves nothing, and does nothing for a simulated node or a publicly known key.
                maxLength: 71
                pattern: ^sha256:[0-9a-f]{64}$
                type: string
              lua:
                description: Lua is about the node's second, larger TA, which runs
                  the pipelines that have Lua steps.
                properties:
                  approvedFingerprint:
                    description: |-
                      ApprovedFingerprint is that of the key to accept from this TA. `tidelock node approve --lua-fingerprint` sets it.
                      A simulated node needs none.
                    maxLength: 71
                    pattern: ^sha256:[0-9a-f]{64}$
                    type: string
                  hardwareFingerprint:
                    description: HardwareFingerprint vouches for this TA's key, as
                      spec.hardwareFingerprint does for the small one's.
                    maxLength: 71
                    pattern: ^sha256:[0-9a-f]{64}$
                    type: string
                  revoked:
                    description: Revoked refuses this TA alone. `tidelock node revoke
                      --lua` sets it, and approving its key clears it.
                    type: boolean
                type: object
              revoked:
                description: |-
                  Revoked refuses the node, whatever key it shows and whatever the AttestationPolicy lists.
                  `tidelock node revoke` sets it, and `tidelock node approve` clears it.
                type: boolean
            type: object
          status:
            default:
              observedGeneration: -1
            description: SecureNodeStatus is the verifier's view of a node.
            properties:
              attestationKey:
                description: AttestationKey is the fingerprint of the key in the node's
                  quote, if it gave one.
                maxLength: 71
                pattern: ^sha256:[0-9a-f]{64}$
                type: string
              attestedAt:
                description: AttestedAt is when the verifier appraised the node's
                  latest evidence.
                format: date-time
                type: string
              backend:
                description: Backend is the kind of TEE that the node showed, which
                  may be one that no policy can accept.
                maxLength: 64
                type: string
              build:
                description: Build is the build of the TA that the node showed.
                maxLength: 64
                pattern: ^[0-9a-f]{64}$
                type: string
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
              evidence:
                description: Evidence is measured if a pinned attestation key signed
                  a measurement that the policy lists, and otherwise signer.
                enum:
                - signer
                - measured
                type: string
              fingerprint:
                description: Fingerprint is that of the device key that the node showed.
                maxLength: 71
                pattern: ^sha256:[0-9a-f]{64}$
                type: string
              lua:
                description: Lua is the view of the TA with Lua, if the node has shown
                  one. All else is about the small TA, and Ready does not depend on
                  this.
                properties:
                  attestedAt:
                    description: AttestedAt is when the verifier appraised this TA's
                      latest evidence.
                    format: date-time
                    type: string
                  build:
                    description: Build is the build that this TA showed.
                    maxLength: 64
                    pattern: ^[0-9a-f]{64}$
                    type: string
                  evidence:
                    description: Evidence is measured or signer, as for the small
                      TA.
                    enum:
                    - signer
                    - measured
                    type: string
                  fingerprint:
                    description: Fingerprint is that of the device key that this TA
                      showed.
                    maxLength: 71
                    pattern: ^sha256:[0-9a-f]{64}$
                    type: string
                  measurement:
                    description: Measurement is the digest in this TA's quote, if
                      it gave one.
                    maxLength: 64
                    pattern: ^[0-9a-f]{64}$
                    type: string
                  message:
                    description: Message says more.
                    maxLength: 1024
                    type: string
                  reason:
                    description: Reason names the cause of the state.
                    maxLength: 64
                    type: string
                  state:
                    description: State is the outcome of appraising this TA's latest
                      evidence. It is Attested only while the node is.
                    enum:
                    - Attested
                    - Waiting
                    - Refused
                    - Stale
                    - Pending
                    type: string
                  trust:
                    description: Trust is what the results of pipelines with Lua get
                      on this node.
                    enum:
                    - hardware
                    - development
                    - simulated
                    type: string
                type: object
              measurement:
                description: Measurement is the digest in the node's quote, if it
                  gave one.
                maxLength: 64
                pattern: ^[0-9a-f]{64}$
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              state:
                description: State is the outcome of appraising the node's latest
                  evidence.
                enum:
                - Attested
                - Waiting
                - Refused
                - Stale
                - Pending
                type: string
              trust:
                description: Trust says what the TEE is worth. Only hardware protects
                  anything.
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
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
