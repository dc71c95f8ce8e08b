---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: streampipelines.tidelock.dev
spec:
  group: tidelock.dev
  names:
    categories:
    - tidelock
    kind: StreamPipeline
    listKind: StreamPipelineList
    plural: streampipelines
    shortNames:
    - spl
    singular: streampipeline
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
    - jsonPath: .status.instances.verified
      name: Verified
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .status.instances.reachable
      name: Reachable
      priority: 1
      type: integer
    - jsonPath: .status.rollout.updated
      name: Updated
      priority: 1
      type: integer
    - jsonPath: .status.open.count
      name: Open-Findings
      type: integer
    - jsonPath: .status.unsealed
      name: Unsealed
      priority: 1
      type: boolean
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A StreamPipeline is a computation that runs in the TEE of each
          selected node.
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
              StreamPipelineSpec is a computation, where it runs, and how fresh its results must be.
              `tidelock check` validates one without a cluster.
            properties:
              freshness:
                description: |-
                  Freshness is how long a result may take to reach the centre, from the moment a sender
                  closed its window. A later result is Stale. The default is 10s.
                maxLength: 32
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+$
                type: string
                x-kubernetes-validations:
                - message: must be longer than 0s
                  rule: self.matches('[1-9]')
              placement:
                description: |-
                  Placement selects the nodes, each of which runs its own instance over its own senders.
                  The default is every approved node.
                properties:
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: NodeSelector holds the labels that a node must all
                      have.
                    maxProperties: 32
                    type: object
                  workers:
                    description: |-
                      Workers is how many of the selected nodes run a pipeline that reads another. Each gets one partition of the rows.
                      Without it, every selected node gets them all.
                    format: int32
                    maximum: 32
                    minimum: 1
                    type: integer
                type: object
              readBy:
                description: |-
                  ReadBy names the pipelines of this namespace that may read this one's results, as a source.
                  Whoever may change or read one of those can see all that this one gives.
                items:
                  description: A PipelineName is the name of a StreamPipeline in the
                    same namespace.
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  type: string
                maxItems: 32
                type: array
                x-kubernetes-list-type: set
              rollout:
                description: Rollout paces a change to the pipeline. Without it, all
                  nodes take a change at once.
                properties:
                  maxUnavailable:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      MaxUnavailable is how many reachable nodes may be changing over at once: a number, or a
                      percentage of the pipeline's nodes, rounded up. The default is 1.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a number from 1 to 100000 with no quotes, or
                        a percentage from 1% to 100%
                      rule: 'type(self) == int ? self >= 1 && self <= 100000 : self.matches(''^(100|[1-9][0-9]?)%$'')'
                  minReady:
                    description: MinReady is how long a node must run the change without
                      failing before the next one gets it. The default is 10s.
                    maxLength: 32
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+$
                    type: string
                  progressDeadline:
                    description: ProgressDeadline is how long a reachable node may
                      take to prove that it runs the change. The default is 2m.
                    maxLength: 32
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+$
                    type: string
                    x-kubernetes-validations:
                    - message: must be longer than 0s
                      rule: self.matches('[1-9]')
                type: object
              secureMemory:
                description: |-
                  SecureMemory is the pipeline's budget on each node, for all its lanes together, from 768Ki to 64Gi.
                  A node that has no room for it says so, and starts it when it has. The default is the agent's --secure-memory.
                maxLength: 16
                pattern: ^[0-9]{1,9}(\.[0-9]{1,3})?([KMG]i|[kMG])$
                type: string
                x-kubernetes-validations:
                - message: must be from 768Ki to 64Gi
                  rule: '!isQuantity(self) || !quantity(self).isLessThan(quantity(''768Ki''))
                    && !quantity(self).isGreaterThan(quantity(''64Gi''))'
              sources:
                description: Sources describe the rows that come in. Each has senders
                  of its own.
                items:
                  description: |-
                    A Source is a stream of typed rows. With neither mqtt nor pipeline, its StreamClients
                    connect over ZeroMQ and seal what they send.
                  properties:
                    fields:
                      description: |-
                        Fields are the values taken from each row. The rest of the row stays with the sender.
                        A pipeline source that lists none takes all the columns that it is offered.
                      items:
                        description: A Field is one typed value of a source's rows.
                        properties:
                          from:
                            description: From is the input's column name or dotted
                              JSON path. The default is the field's name.
                            maxLength: 256
                            type: string
                          maxBytes:
                            description: MaxBytes bounds a string in UTF-8. A longer
                              one rejects its row and is never cut short. The default
                              is 64.
                            format: int32
                            maximum: 16384
                            minimum: 1
                            type: integer
                          name:
                            description: 'Name is the column''s name in steps: letters,
                              digits and underscores, not starting with a digit.'
                            maxLength: 63
                            minLength: 1
                            type: string
                          type:
                            description: Type is what each value must fit, or its
                              row is rejected.
                            enum:
                            - bool
                            - int32
                            - int64
                            - float32
                            - float64
                            - string
                            maxLength: 16
                            type: string
                          wholeRow:
                            description: WholeRow has a string take all of the row's
                              text, for a lua step to parse.
                            type: boolean
                        required:
                        - name
                        - type
                        type: object
                        x-kubernetes-validations:
                        - fieldPath: .name
                          message: use ASCII letters, digits and _, and start with
                            a letter or _; from can hold any name that the input has
                          rule: self.name.matches('^[A-Za-z_][A-Za-z0-9_]*$')
                        - fieldPath: .name
                          message: 'the column time is the row''s own time; to read
                            it from the input, write time: {from: [time]} in the source'
                          rule: self.name != 'time'
                        - fieldPath: .name
                          message: a column cannot be called true, false or null
                          rule: '!(self.name in [''true'', ''false'', ''null''])'
                        - fieldPath: .maxBytes
                          message: only a string has maxBytes
                          rule: '!has(self.maxBytes) || self.type == ''string'''
                      maxItems: 127
                      type: array
                      x-kubernetes-validations:
                      - message: two fields have the same name
                        rule: self.all(f, self.exists_one(o, o.name == f.name))
                    idleTimeout:
                      description: |-
                        IdleTimeout closes windows without a sender that has been silent this long, and marks
                        them Partial. The default is to wait.
                      maxLength: 32
                      pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+$
                      type: string
                    mqtt:
                      description: MQTT has the agent subscribe to plain JSON, which
                        the node's OS can read and forge.
                      properties:
                        topic:
                          description: |-
                            Topic is the topic filter. A level in braces, as in "tele/{device}/SENSOR", matches
                            anything, and a field reads it with `from: $device`. `$topic` is the whole topic.
                          maxLength: 1024
                          type: string
                        url:
                          description: |-
                            URL is the broker's address, as the node's agent reaches it: mqtt://HOST[:PORT], or mqtts:// for TLS.
                            A login goes in files on the node, and never here.
                          maxLength: 1024
                          type: string
                          x-kubernetes-validations:
                          - message: holds a login, and a pipeline is no secret; put
                              the login in files on the node
                            rule: '!self.contains(''@'')'
                      required:
                      - topic
                      - url
                      type: object
                    name:
                      description: Name is how StreamClients and steps refer to the
                        source.
                      maxLength: 63
                      minLength: 1
                      type: string
                    pipeline:
                      description: Pipeline reads another pipeline's results from
                        all of its nodes, whose names become the column `node`.
                      properties:
                        by:
                          description: By lists the fields that decide which worker
                            gets a row. The default is all of them.
                          items:
                            description: A ColumnName is letters, digits and underscores,
                              and does not start with a digit.
                            maxLength: 63
                            type: string
                          maxItems: 127
                          type: array
                        name:
                          description: Name is that of a StreamPipeline in the same
                            namespace, whose readBy lists this one.
                          maxLength: 253
                          type: string
                      required:
                      - name
                      type: object
                    text:
                      description: Text describes CSV and other delimited input.
                      properties:
                        columns:
                          description: Columns names the columns of input that has
                            no header.
                          items:
                            maxLength: 256
                            type: string
                          maxItems: 1024
                          type: array
                        decimal:
                          description: 'Decimal is the decimal mark of numbers: "."
                            or ",".'
                          maxLength: 1
                          type: string
                          x-kubernetes-validations:
                          - message: must be a point or a comma
                            rule: self in ['', '.', ',']
                        delimiter:
                          description: Delimiter is one character, or `whitespace`
                            for runs of it.
                          maxLength: 16
                          type: string
                          x-kubernetes-validations:
                          - message: must be one character, or whitespace
                            rule: size(self) <= 1 || self == 'whitespace'
                        nulls:
                          description: Nulls lists further spellings of a missing
                            value, such as "-" or -999, of up to 64 bytes each.
                          items:
                            description: A Literal is a string or a number.
                            x-kubernetes-preserve-unknown-fields: true
                          maxItems: 32
                          type: array
                      type: object
                    time:
                      description: Time says where a row's time comes from. It becomes
                        the column `time`.
                      properties:
                        format:
                          description: |-
                            Format is unix, unixMilli, unixMicro, unixNano or a strftime pattern such as "%d/%m/%Y %H:%M".
                            The default is ISO 8601.
                          maxLength: 128
                          type: string
                          x-kubernetes-validations:
                          - message: use unix, unixMilli, unixMicro, unixNano or a
                              strftime pattern such as %d/%m/%Y %H:%M, or leave it
                              out for ISO 8601
                            rule: self in ['', 'unix', 'unixMilli', 'unixMicro', 'unixNano']
                              || self.contains('%')
                        from:
                          description: |-
                            From lists the columns or JSON paths that hold the time. Several, such as a date and a
                            time of day, are joined with a space. Without it, a row's time is the sender's clock.
                          items:
                            maxLength: 256
                            type: string
                          maxItems: 8
                          type: array
                        maxAhead:
                          description: |-
                            MaxAhead rejects rows further ahead of the sender's clock, so that one bad date cannot
                            close every window. The default is 1m.
                          maxLength: 32
                          pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+$
                          type: string
                        maxDelay:
                          description: MaxDelay is how far out of order a sender's
                            rows may come. Windows close this much later. The default
                            is 0s.
                          maxLength: 32
                          pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+$
                          type: string
                        zone:
                          description: Zone is the IANA zone of times that carry no
                            offset, such as Europe/Berlin. The default is UTC.
                          maxLength: 64
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: format and zone need from, the input's column that
                          holds the time; without it, the time is the sender's clock
                        rule: has(self.from) && size(self.from) > 0 || (!has(self.format)
                          || size(self.format) == 0) && (!has(self.zone) || size(self.zone)
                          == 0)
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .name
                    message: use ASCII letters, digits, _ and -, and do not start
                      with -
                    rule: self.name.matches('^[A-Za-z0-9_][A-Za-z0-9_-]*$')
                  - message: a source has mqtt or pipeline, and not both
                    rule: '!has(self.mqtt) || !has(self.pipeline)'
                  - message: 'a pipeline source has no time or text: its rows come
                      typed, with their time'
                    rule: '!has(self.pipeline) || !has(self.time) && !has(self.text)'
                maxItems: 16
                minItems: 1
                type: array
                x-kubernetes-validations:
                - message: two sources have the same name
                  rule: self.all(s, self.exists_one(o, o.name == s.name))
                - message: a pipeline cannot mix sealed sources with mqtt ones, which
                    the node can read and forge
                  rule: self.all(s, has(s.mqtt)) || self.all(s, !has(s.mqtt))
              steps:
                description: |-
                  Steps run in order within each window, and the last is the output.
                  With no steps, the output is the first source's rows.
                items:
                  description: A Step does exactly one thing, such as filter or aggregate,
                    to the rows of one window.
                  properties:
                    aggregate:
                      description: Aggregate gives one row for each group of rows.
                      properties:
                        by:
                          description: By lists the columns whose values make a group.
                            Without it, the whole window is one group.
                          items:
                            description: A ColumnName is letters, digits and underscores,
                              and does not start with a digit.
                            maxLength: 63
                            type: string
                          maxItems: 128
                          type: array
                        values:
                          additionalProperties:
                            description: An Expression has CEL's syntax, in up to
                              16384 bytes. A bare number, true or false needs no quotes.
                            x-kubernetes-preserve-unknown-fields: true
                          description: |-
                            Values maps each new column to count(), to quantile(x, q), or to count, countDistinct, sum, avg,
                            stddev, median, min, max, first or last of an expression.
                          maxProperties: 128
                          type: object
                      type: object
                      x-kubernetes-validations:
                      - message: an aggregate needs by, values or both
                        rule: has(self.by) && size(self.by) > 0 || has(dyn(self).values)
                          && size(dyn(self).values) > 0
                      - fieldPath: .values
                        message: window_start and window_end are added to every row
                          of a window's result; choose another name
                        rule: '!has(dyn(self).values) || !has(dyn(self).values.window_start)
                          && !has(dyn(self).values.window_end)'
                    distinct:
                      description: Distinct gives the distinct combinations of some
                        columns.
                      properties:
                        by:
                          description: By lists the columns to keep.
                          items:
                            description: A ColumnName is letters, digits and underscores,
                              and does not start with a digit.
                            maxLength: 63
                            type: string
                          maxItems: 128
                          type: array
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .by
                        message: names no columns
                        rule: has(self.by) && size(self.by) > 0
                    filter:
                      description: Filter keeps the rows for which this expression
                        is true, such as `celsius > -40`.
                      x-kubernetes-preserve-unknown-fields: true
                    from:
                      description: From names the source or earlier step to read.
                        The default is the step before, or the first source.
                      maxLength: 63
                      type: string
                    join:
                      description: Join pairs rows with those of another source or
                        step.
                      properties:
                        by:
                          description: By lists the columns that must be equal. Without
                            it, every row pairs with every row.
                          items:
                            description: A ColumnName is letters, digits and underscores,
                              and does not start with a digit.
                            maxLength: 63
                            type: string
                          maxItems: 128
                          type: array
                        with:
                          description: 'With names the other input: a source or an
                            earlier step.'
                          maxLength: 63
                          type: string
                      required:
                      - with
                      type: object
                    lua:
                      description: Lua runs Lua 5.4 in the TEE.
                      properties:
                        by:
                          description: By lists the columns whose values make a group
                            for reduce.
                          items:
                            description: A ColumnName is letters, digits and underscores,
                              and does not start with a digit.
                            maxLength: 63
                            type: string
                          maxItems: 128
                          type: array
                        fields:
                          description: Fields declares what map or reduce returns.
                          items:
                            description: A LuaField is a column that Lua code returns.
                            properties:
                              maxBytes:
                                description: MaxBytes bounds a string in UTF-8. The
                                  default is 64.
                                format: int32
                                maximum: 16384
                                minimum: 1
                                type: integer
                              name:
                                description: Name is the column's name, and its key
                                  in the returned table.
                                maxLength: 63
                                type: string
                              type:
                                description: Type is the column's type.
                                enum:
                                - bool
                                - int32
                                - int64
                                - float32
                                - float64
                                - string
                                maxLength: 16
                                type: string
                            required:
                            - name
                            - type
                            type: object
                            x-kubernetes-validations:
                            - fieldPath: .maxBytes
                              message: only a string has maxBytes
                              rule: '!has(self.maxBytes) || self.type == ''string'''
                          maxItems: 128
                          type: array
                        filter:
                          description: Filter takes `row`, and returns true to keep
                            it.
                          maxLength: 65536
                          minLength: 1
                          type: string
                        map:
                          description: Map takes `row`, and returns a table of the
                            fields, or nil to drop the row.
                          maxLength: 65536
                          minLength: 1
                          type: string
                        reduce:
                          description: Reduce takes `acc` and `row`, and returns the
                            next acc.
                          maxLength: 65536
                          minLength: 1
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: a lua step needs code in exactly one of filter, map
                          and reduce
                        rule: '(has(dyn(self).filter) ? 1 : 0) + (has(dyn(self).map)
                          ? 1 : 0) + (has(self.reduce) ? 1 : 0) == 1'
                      - fieldPath: .by
                        message: only a reduce has by
                        rule: has(self.reduce) || !has(self.by) || size(self.by) ==
                          0
                      - message: a map or a reduce needs fields, the columns that
                          it returns, and a filter has none
                        rule: has(dyn(self).filter) != (has(self.fields) && size(self.fields)
                          > 0)
                    map:
                      additionalProperties:
                        description: An Expression has CEL's syntax, in up to 16384
                          bytes. A bare number, true or false needs no quotes.
                        x-kubernetes-preserve-unknown-fields: true
                      description: Map adds or replaces columns. Each expression sees
                        the step's input.
                      maxProperties: 128
                      type: object
                    name:
                      description: Name lets later steps refer to this one.
                      maxLength: 63
                      type: string
                    select:
                      description: Select keeps these columns, in this order.
                      items:
                        description: A ColumnName is letters, digits and underscores,
                          and does not start with a digit.
                        maxLength: 63
                        type: string
                      maxItems: 128
                      type: array
                      x-kubernetes-validations:
                      - message: names no columns
                        rule: size(self) > 0
                    smooth:
                      description: Smooth keeps an exponential moving average across
                        windows.
                      properties:
                        alpha:
                          description: Alpha is the weight of the newest value, above
                            0 and at most 1, such as 0.3.
                          x-kubernetes-preserve-unknown-fields: true
                        as:
                          description: As names the column that holds s. Without it,
                            value must be a column, which s replaces.
                          maxLength: 63
                          type: string
                        by:
                          description: By lists the columns whose values have an average
                            of their own.
                          items:
                            description: A ColumnName is letters, digits and underscores,
                              and does not start with a digit.
                            maxLength: 63
                            type: string
                          maxItems: 128
                          type: array
                        value:
                          description: 'Value is x: a column or an expression.'
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - alpha
                      - value
                      type: object
                    sort:
                      description: Sort orders the rows.
                      properties:
                        orderBy:
                          description: OrderBy lists columns, each of which `asc`
                            or `desc` may follow. Ties go by the other columns, in
                            order of name.
                          items:
                            maxLength: 80
                            type: string
                          maxItems: 128
                          type: array
                          x-kubernetes-validations:
                          - message: names no columns
                            rule: size(self) > 0
                      required:
                      - orderBy
                      type: object
                    top:
                      description: Top keeps the first rows of each group.
                      properties:
                        by:
                          description: By lists the columns whose values make a group.
                          items:
                            description: A ColumnName is letters, digits and underscores,
                              and does not start with a digit.
                            maxLength: 63
                            type: string
                          maxItems: 128
                          type: array
                        k:
                          description: K is how many rows of each group to keep.
                          format: int32
                          minimum: 1
                          type: integer
                        orderBy:
                          description: OrderBy lists columns, each of which `asc`
                            or `desc` may follow. Ties go by the other columns, in
                            order of name.
                          items:
                            maxLength: 80
                            type: string
                          maxItems: 128
                          type: array
                          x-kubernetes-validations:
                          - message: names no columns
                            rule: size(self) > 0
                      required:
                      - k
                      - orderBy
                      type: object
                    union:
                      description: Union adds the rows of another source or step.
                      properties:
                        with:
                          description: 'With names the other input: a source or an
                            earlier step.'
                          maxLength: 63
                          type: string
                      required:
                      - with
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: a step does exactly one thing, such as filter, map, select
                      or aggregate; start each with its own dash
                    rule: 'size(dyn(self)) - (has(self.name) ? 1 : 0) - (has(self.from)
                      ? 1 : 0) == 1'
                  - fieldPath: .name
                    message: use ASCII letters, digits, _ and -, and do not start
                      with -
                    rule: '!has(self.name) || self.name.matches(''^([A-Za-z0-9_][A-Za-z0-9_-]*)?$'')'
                  - fieldPath: .map
                    message: names no columns
                    rule: '!has(dyn(self).map) || size(dyn(self).map) > 0'
                maxItems: 64
                type: array
                x-kubernetes-validations:
                - message: two steps have the same name
                  rule: self.all(s, !has(s.name) || size(s.name) == 0 || self.exists_one(o,
                    has(o.name) && o.name == s.name))
              suspend:
                description: Suspend stops the pipeline on every node. Open windows
                  are kept, and senders wait.
                type: boolean
              window:
                description: |-
                  Window groups rows by their time. Without it, rows flow straight through, none is late,
                  and only filter, map, select and union are allowed.
                properties:
                  every:
                    description: |-
                      Every is the time from one window's start to the next, and must divide size.
                      The default is size, which makes windows tumble; less makes them slide.
                    maxLength: 32
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+$
                    type: string
                    x-kubernetes-validations:
                    - message: must be longer than 0s
                      rule: self.matches('[1-9]')
                  size:
                    description: Size is the length of each window.
                    maxLength: 32
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+$
                    type: string
                    x-kubernetes-validations:
                    - message: must be longer than 0s
                      rule: self.matches('[1-9]')
                  zone:
                    description: Zone makes windows of the local days of an IANA zone,
                      such as Europe/Berlin. Size and every must then be whole days.
                    maxLength: 64
                    type: string
                required:
                - size
                type: object
                x-kubernetes-validations:
                - message: with a zone, size and every must be whole days
                  rule: '!has(self.zone) || size(self.zone) == 0 || (!has(self.size)
                    || !self.size.matches(''^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$'')
                    || int(duration(self.size)) % int(duration(''24h'')) == 0) &&
                    (!has(self.every) || !self.every.matches(''^([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4}$'')
                    || int(duration(self.every)) % int(duration(''24h'')) == 0)'
                - fieldPath: .every
                  message: must divide the window's size
                  rule: '!has(self.every) || !self.every.matches(''[1-9]'') || !self.size.matches(''^([0-9]{1,4}d|([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4})$'')
                    || !self.every.matches(''^([0-9]{1,4}d|([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){1,4})$'')
                    || (self.size.endsWith(''d'') ? int(self.size.substring(0, size(self.size)
                    - 1)) * int(duration(''24h'')) : int(duration(self.size))) % (self.every.endsWith(''d'')
                    ? int(self.every.substring(0, size(self.every) - 1)) * int(duration(''24h''))
                    : int(duration(self.every))) == 0'
            required:
            - sources
            type: object
            x-kubernetes-validations:
            - fieldPath: .steps
              message: 'without a window, steps can only work row by row, as filter,
                map, select and union do; add one, such as window: {size: 1m}'
              rule: has(self.window) || !has(self.steps) || self.steps.all(s, !has(s.aggregate)
                && !has(s.distinct) && !has(s.sort) && !has(s.top) && !has(s.join)
                && !has(s.smooth) && !(has(s.lua) && has(s.lua.reduce)))
            - fieldPath: .steps
              message: a step cannot have the name of a source
              rule: '!has(self.steps) || self.steps.all(s, !has(s.name) || !self.sources.exists(o,
                o.name == s.name))'
            - fieldPath: .steps
              message: a step's from must name a source or a step
              rule: '!has(self.steps) || self.steps.all(s, !has(s.from) || size(s.from)
                == 0 || self.sources.exists(o, o.name == s.from) || self.steps.exists(o,
                has(o.name) && o.name == s.from))'
            - fieldPath: .steps
              message: a join's with must name a source or a step
              rule: '!has(self.steps) || self.steps.all(s, !has(s.join) || self.sources.exists(o,
                o.name == s.join.with) || self.steps.exists(o, has(o.name) && o.name
                == s.join.with))'
            - fieldPath: .steps
              message: a union's with must name a source or a step
              rule: '!has(self.steps) || self.steps.all(s, !has(s.union) || self.sources.exists(o,
                o.name == s.union.with) || self.steps.exists(o, has(o.name) && o.name
                == s.union.with))'
            - fieldPath: .sources
              message: window_start and window_end are added to every row of a window's
                result; choose another name
              rule: '!has(self.window) || self.sources.all(s, !has(s.fields) || s.fields.all(f,
                f.name != ''window_start'' && f.name != ''window_end''))'
            - fieldPath: .steps
              message: window_start and window_end are added to every row of a window's
                result; choose another name
              rule: '!has(self.window) || !has(self.steps) || self.steps.all(s, !has(dyn(s).map)
                || !has(dyn(s).map.window_start) && !has(dyn(s).map.window_end))'
            - fieldPath: .placement.workers
              message: workers share the rows of a pipeline source, and there is none
              rule: '!has(self.placement) || !has(self.placement.workers) || self.sources.exists(s,
                has(s.pipeline))'
            - fieldPath: .sources
              message: a pipeline source's by shares rows among workers; set placement.workers,
                or leave it out
              rule: has(self.placement) && has(self.placement.workers) || self.sources.all(s,
                !has(s.pipeline) || !has(s.pipeline.by) || size(s.pipeline.by) ==
                0)
          status:
            default:
              observedGeneration: -1
            description: StreamPipelineStatus sums up a pipeline's instances.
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
              earlierSpecs:
                description: EarlierSpecs are, during a rollout, the one from which
                  it began and those that some instance still runs.
                items:
                  description: An EarlierSpec is kept so that the instances that run
                    it can still gain and lose clients.
                  properties:
                    digest:
                      description: Digest is what those instances have as their specDigest.
                      maxLength: 64
                      type: string
                    spec:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    upstreamOutputs:
                      description: UpstreamOutputs are what the spec was compiled
                        against.
                      items:
                        description: A PipelineOutput is all that a pipeline's computation
                          takes from one that it reads.
                        properties:
                          columns:
                            items:
                              description: An OutputColumn is one column of a pipeline's
                                results.
                              properties:
                                maxBytes:
                                  format: int32
                                  type: integer
                                name:
                                  description: A ColumnName is letters, digits and
                                    underscores, and does not start with a digit.
                                  maxLength: 63
                                  type: string
                                type:
                                  description: Type is bool, int64, float64, string
                                    or time.
                                  maxLength: 16
                                  type: string
                              required:
                              - name
                              - type
                              type: object
                            maxItems: 128
                            type: array
                            x-kubernetes-list-type: atomic
                          pipeline:
                            maxLength: 253
                            type: string
                          windowed:
                            type: boolean
                        required:
                        - columns
                        - pipeline
                        type: object
                      maxItems: 16
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - digest
                  - spec
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-type: atomic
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
              links:
                description: Links has an entry for each pipeline that this one reads.
                items:
                  description: A LinkStatus sums up the instances of a pipeline that
                    another reads.
                  properties:
                    linked:
                      description: Linked nodes are reachable, and have proved that
                        they seal their results for the reader.
                      format: int32
                      type: integer
                    nodes:
                      description: Nodes counts those on which it has an instance.
                      format: int32
                      type: integer
                    offline:
                      description: Offline nodes are not Attested.
                      format: int32
                      type: integer
                    offlineNodes:
                      description: OfflineNodes names the first of those.
                      items:
                        description: An ObjectName is the name of a Kubernetes object.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      maxItems: 16
                      type: array
                      x-kubernetes-list-type: atomic
                    pipeline:
                      maxLength: 253
                      type: string
                  required:
                  - linked
                  - nodes
                  - offline
                  - pipeline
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
                description: Results is the sum over the instances.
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
                  for a plan of this pipeline.
                format: int64
                minimum: 0
                type: integer
                x-kubernetes-validations:
                - message: a revision never goes back
                  rule: self >= oldSelf
              rollout:
                description: Rollout is there while spec.rollout paces a change.
                properties:
                  firstRevision:
                    description: FirstRevision is the lowest that this rollout can
                      give to an instance.
                    format: int64
                    type: integer
                  from:
                    description: From is the digest of the last spec that was rolled
                      out in full. Nodes that join meanwhile get that one.
                    maxLength: 64
                    type: string
                  halted:
                    description: Halted names the node and the cause that halted the
                      rollout. It stays until the spec changes.
                    maxLength: 1024
                    type: string
                  updated:
                    description: Updated counts the instances that have been given
                      the newest spec.
                    format: int32
                    type: integer
                required:
                - firstRevision
                - from
                - updated
                type: object
              trust:
                description: Trust is the weakest among the instances.
                enum:
                - hardware
                - development
                - simulated
                type: string
              unsealed:
                description: Unsealed says that some instance has an mqtt source.
                  Whatever its trust, the node can read and forge that input.
                type: boolean
              updatedAt:
                description: UpdatedAt is when the operator last wrote this status.
                format: date-time
                type: string
              upstreamOutputs:
                description: UpstreamOutputs are what lastCompiledSpec was compiled
                  against, so that it stays in force without the pipelines that it
                  reads.
                items:
                  description: A PipelineOutput is all that a pipeline's computation
                    takes from one that it reads.
                  properties:
                    columns:
                      items:
                        description: An OutputColumn is one column of a pipeline's
                          results.
                        properties:
                          maxBytes:
                            format: int32
                            type: integer
                          name:
                            description: A ColumnName is letters, digits and underscores,
                              and does not start with a digit.
                            maxLength: 63
                            type: string
                          type:
                            description: Type is bool, int64, float64, string or time.
                            maxLength: 16
                            type: string
                        required:
                        - name
                        - type
                        type: object
                      maxItems: 128
                      type: array
                      x-kubernetes-list-type: atomic
                    pipeline:
                      maxLength: 253
                      type: string
                    windowed:
                      type: boolean
                  required:
                  - columns
                  - pipeline
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-type: atomic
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
