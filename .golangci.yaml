version: "2"

linters:
  default: standard
  enable: [depguard, errorlint, gocritic, nolintlint, revive, unconvert, unparam]
  settings:
    errcheck:
      # Messages for people, and files that were only read.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln, (*os.File).Close]
    depguard:
      # Imports point one way only: api, wire, plan, client, engine, verifier, node-agent, operator, cli.
      rules:
        api:
          files: ["**/api/**", "!$test"]
          deny: [{pkg: tidelock.dev/tidelock, desc: api imports nothing of this module}]
        wire:
          files: ["**/wire/**", "!$test"]
          list-mode: lax
          allow: [tidelock.dev/tidelock/wire]
          deny: &module [{pkg: tidelock.dev/tidelock, desc: see the folders in docs/architecture.md}]
        service:
          files: ["**/internal/service/**", "!$test"]
          list-mode: lax
          allow: [tidelock.dev/tidelock/wire]
          deny: *module
        plan:
          files: ["**/plan/**", "!$test"]
          list-mode: lax
          allow: [tidelock.dev/tidelock/api, tidelock.dev/tidelock/wire$, tidelock.dev/tidelock/plan]
          deny: *module
        client:
          files: ["**/client/**", "!$test"]
          list-mode: lax
          allow: [tidelock.dev/tidelock/wire, tidelock.dev/tidelock/client]
          deny: *module
        engine:
          files: ["**/engine/**", "!$test"]
          list-mode: lax
          allow: [tidelock.dev/tidelock/wire, tidelock.dev/tidelock/engine]
          deny: *module
        verifier: # it shares no code with the engine
          files: ["**/verifier/**", "!$test"]
          list-mode: lax
          allow: [tidelock.dev/tidelock/wire, tidelock.dev/tidelock/internal, tidelock.dev/tidelock/verifier]
          deny: *module
        node-agent:
          files: ["**/node-agent/**", "!$test"]
          list-mode: lax
          allow: [tidelock.dev/tidelock/wire, tidelock.dev/tidelock/internal, tidelock.dev/tidelock/client, tidelock.dev/tidelock/engine, tidelock.dev/tidelock/node-agent]
          deny: *module
        operator:
          files: ["**/operator/**", "!$test"]
          list-mode: lax
          allow: [tidelock.dev/tidelock/api, tidelock.dev/tidelock/wire, tidelock.dev/tidelock/internal, tidelock.dev/tidelock/plan, tidelock.dev/tidelock/operator]
          deny: *module
        api-server:
          files: ["!**/operator/**", "!**/cli/**", "!**/e2e/**", "!$test"]
          deny:
            - {pkg: k8s.io/client-go, desc: only operator and cli talk to the API server}
            - {pkg: sigs.k8s.io/controller-runtime/pkg/client, desc: only operator and cli talk to the API server}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
