---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: pipelineinstances.tidelock.dev
spec:
  group: tidelock.dev
  names:
    categories:
    - tidelock
    kind: PipelineInstance
    listKind: PipelineInstanceList
    plural: pipelineinstances
    shortNames:
    - pli
    singular: pipelineinstance
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.pipeline
      name: Pipeline
      type: string
    - jsonPath: .spec.node
      name: Node
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.verdict
      name: Verdict
      type: string
    - jsonPath: .status.trust
      name: Trust
      type: string
    - jsonPath: .spec.revision
      name: Revision
      type: integer
    - jsonPath: .status.results.verified
      name: Verified
      type: integer
    - jsonPath: .status.results.incorrect
      name: Incorrect
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Verified")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Verified")].reason
      name: Reason
      type: string
    - jsonPath: .status.runningRevision
      name: Running-Revision
      priority: 1
      type: integer
    - jsonPath: .status.open.count
      name: Open-Findings
      type: integer
    - jsonPath: .spec.worker.partition
      name: Partition
      priority: 1
      type: integer
    - jsonPath: .status.unsealed
      name: Unsealed
      priority: 1
      type: boolean
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A PipelineInstance is one pipeline or relay on one node. Only
          the operator writes it.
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
            description: PipelineInstanceSpec records which plan a revision stands
              for, before that plan is published.
            properties:
              contentDigest:
                description: ContentDigest covers the computation, the senders, the
                  readers and the manifest.
                maxLength: 64
                type: string
              epoch:
                description: Epoch is the revision that began this computation. State
                  lasts for as long as the epoch does.
                format: int64
                minimum: 1
                type: integer
              node:
                description: Node names the node.
                maxLength: 253
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              pipeline:
                description: Pipeline names the StreamPipeline. For a StreamRelay
                  it is relay/NAME.
                maxLength: 259
                pattern: ^(relay/)?[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              pipelineUID:
                description: PipelineUID tells the pipeline from an earlier one of
                  the same name.
                maxLength: 64
                type: string
              programDigest:
                description: ProgramDigest covers the computation. A change to it
                  begins an epoch.
                maxLength: 64
                type: string
              revision:
                description: Revision grows with every change to this instance's plan.
                format: int64
                minimum: 1
                type: integer
              specDigest:
                description: 'SpecDigest names the pipeline''s spec that this revision
                  was compiled from: see StreamPipelineStatus.SpecOf.'
                maxLength: 64
                type: string
              specRevision:
                description: SpecRevision is the revision with which the instance
                  was given that spec. Later ones changed only its clients or its
                  suspension.
                format: int64
                minimum: 0
                type: integer
              suspended:
                description: Suspended says that this revision asks the node to keep
                  the instance's state, and not to run it.
                type: boolean
              worker:
                description: Worker is set if the pipeline has placement.workers.
                  A change to it begins an epoch.
                properties:
                  of:
                    description: Of is the number of workers.
                    format: int32
                    minimum: 1
                    type: integer
                  partition:
                    description: Partition counts from 0.
                    format: int32
                    minimum: 0
                    type: integer
                required:
                - of
                - partition
                type: object
            required:
            - contentDigest
            - epoch
            - node
            - pipeline
            - pipelineUID
            - programDigest
            - revision
            type: object
            x-kubernetes-validations:
            - message: every change takes a higher revision
              rule: self == oldSelf || self.revision > oldSelf.revision
            - message: an instance keeps its pipeline and its node
              rule: self.pipeline == oldSelf.pipeline && self.pipelineUID == oldSelf.pipelineUID
                && self.node == oldSelf.node
          status:
            default:
              observedGeneration: -1
            description: PipelineInstanceStatus is the verifier's view of an instance.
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
              findings:
                description: Findings are the latest, oldest first.
                items:
                  description: A Finding says why something is not Verified.
                  properties:
                    at:
                      description: At is when the verifier made the finding.
                      format: date-time
                      type: string
                    frames:
                      description: Frames lists sequence numbers, such as "3, 7-9".
                      maxLength: 1024
                      type: string
                    message:
                      description: Message is for people.
                      maxLength: 1024
                      type: string
                    reason:
                      description: Reason is one word that programs can match.
                      maxLength: 64
                      type: string
                    sender:
                      description: Sender is the sender concerned.
                      maxLength: 1024
                      type: string
                    step:
                      description: Step is the step concerned.
                      maxLength: 1024
                      type: string
                    upstream:
                      description: Upstream is set if the fault is not this instance's
                        own, but came with what another gave it.
                      properties:
                        node:
                          description: Node and PipelineUID are empty if the pipeline
                            lacks the instance that is waited for.
                          maxLength: 253
                          type: string
                        pipeline:
                          maxLength: 253
                          type: string
                        pipelineUID:
                          description: PipelineUID tells the pipeline from another
                            of the same name.
                          maxLength: 64
                          type: string
                        verdict:
                          description: Verdict is the number of the peer's verdict
                            that a finding rests on.
                          format: int64
                          type: integer
                      required:
                      - pipeline
                      type: object
                    windowEnd:
                      description: WindowEnd is the end of the window concerned.
                      format: date-time
                      type: string
                    windowStart:
                      description: WindowStart is the start of the window concerned.
                      format: date-time
                      type: string
                  required:
                  - message
                  - reason
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-type: atomic
              frontier:
                description: Frontier is the event time up to which every window has
                  been judged.
                format: date-time
                type: string
              history:
                description: History holds the latest changes of verdict, oldest first.
                  Each lasts until the next.
                items:
                  description: A VerdictChange is a moment at which an instance took
                    another verdict.
                  properties:
                    reason:
                      description: Reason is that of the Verified condition.
                      maxLength: 64
                      type: string
                    since:
                      description: Since is when the operator saw the change.
                      format: date-time
                      type: string
                    verdict:
                      description: Verdict is the verifier's judgement of an instance,
                        or the worst among a pipeline's instances.
                      enum:
                      - Verified
                      - Pending
                      - Stale
                      - Partial
                      - Incorrect
                      type: string
                  required:
                  - reason
                  - since
                  - verdict
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-type: atomic
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              open:
                description: Open are the findings that need a person. They stay until
                  an Acknowledgement covers them.
                properties:
                  acknowledged:
                    description: Acknowledged is the number of the last finding that
                      is no longer open.
                    format: int64
                    type: integer
                  count:
                    description: Count is the number of open findings.
                    format: int64
                    type: integer
                  findings:
                    description: Findings are the oldest 4 and the newest 8 of the
                      Incorrect ones, and as many of the others, oldest first.
                    items:
                      description: An OpenFinding is a finding that nobody has acknowledged.
                      properties:
                        at:
                          description: At is when the verifier made the finding.
                          format: date-time
                          type: string
                        epoch:
                          description: Epoch is that of the computation that the node
                            ran.
                          format: int64
                          type: integer
                        frames:
                          description: Frames lists sequence numbers, such as "3,
                            7-9".
                          maxLength: 1024
                          type: string
                        message:
                          description: Message is for people.
                          maxLength: 1024
                          type: string
                        number:
                          description: Number is what an Acknowledgement names.
                          format: int64
                          type: integer
                        reason:
                          description: Reason is one word that programs can match.
                          maxLength: 64
                          type: string
                        sender:
                          description: Sender is the sender concerned.
                          maxLength: 1024
                          type: string
                        step:
                          description: Step is the step concerned.
                          maxLength: 1024
                          type: string
                        upstream:
                          description: Upstream is set if the fault is not this instance's
                            own, but came with what another gave it.
                          properties:
                            node:
                              description: Node and PipelineUID are empty if the pipeline
                                lacks the instance that is waited for.
                              maxLength: 253
                              type: string
                            pipeline:
                              maxLength: 253
                              type: string
                            pipelineUID:
                              description: PipelineUID tells the pipeline from another
                                of the same name.
                              maxLength: 64
                              type: string
                            verdict:
                              description: Verdict is the number of the peer's verdict
                                that a finding rests on.
                              format: int64
                              type: integer
                          required:
                          - pipeline
                          type: object
                        verdict:
                          description: Verdict is the one that the finding belongs
                            to, or Stale for Overloaded.
                          enum:
                          - Verified
                          - Pending
                          - Stale
                          - Partial
                          - Incorrect
                          type: string
                        windowEnd:
                          description: WindowEnd is the end of the window concerned.
                          format: date-time
                          type: string
                        windowStart:
                          description: WindowStart is the start of the window concerned.
                          format: date-time
                          type: string
                      required:
                      - message
                      - number
                      - reason
                      type: object
                    maxItems: 24
                    type: array
                    x-kubernetes-list-type: atomic
                  incorrect:
                    description: Incorrect is how many of them belong to an Incorrect
                      verdict.
                    format: int64
                    type: integer
                  latest:
                    description: Latest is the number of the newest finding. An Acknowledgement
                      through it covers all that are counted here.
                    format: int64
                    type: integer
                required:
                - acknowledged
                - count
                - incorrect
                - latest
                type: object
              peer:
                description: Peer is set if the reason for the verdict lies with an
                  instance that this one reads, or that reads it.
                properties:
                  node:
                    description: Node and PipelineUID are empty if the pipeline lacks
                      the instance that is waited for.
                    maxLength: 253
                    type: string
                  pipeline:
                    maxLength: 253
                    type: string
                  pipelineUID:
                    description: PipelineUID tells the pipeline from another of the
                      same name.
                    maxLength: 64
                    type: string
                  verdict:
                    description: Verdict is the number of the peer's verdict that
                      a finding rests on.
                    format: int64
                    type: integer
                required:
                - pipeline
                type: object
              publishers:
                description: Publishers counts the runs of a relay's publishers that
                  have neither closed nor gone quiet.
                format: int32
                type: integer
              results:
                description: Results counts the results by verdict.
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
              rows:
                description: Rows counts the rows of all senders, or a relay's messages.
                properties:
                  late:
                    format: int64
                    type: integer
                  read:
                    format: int64
                    type: integer
                  rejected:
                    format: int64
                    type: integer
                required:
                - late
                - read
                - rejected
                type: object
              runningRevision:
                description: RunningRevision is the newest that the node has proved
                  to run.
                format: int64
                type: integer
              trust:
                description: Trust says what the node's TEE is worth. Only hardware
                  protects anything.
                enum:
                - hardware
                - development
                - simulated
                type: string
              unsealed:
                description: Unsealed says that it has an mqtt source. Whatever its
                  trust, the node can read and forge that input.
                type: boolean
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
                description: Verdict is the verifier's judgement of the instance.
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
    selectableFields:
    - jsonPath: .spec.pipeline
    - jsonPath: .spec.node
    served: true
    storage: true
    subresources:
      status: {}
