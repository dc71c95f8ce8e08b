# Every target installs what it lacks, given Go, Rust and Debian's apt. See docs/development.md.

PREFIX ?= /usr/local
ARCHS ?= amd64 arm64
SEEDS ?= 100000
FIRST_SEED ?= 0
KILLS ?= 200
# Only the command line sets this: a variable that happens to be in the environment must not publish anything.
REGISTRY :=
export GOFLAGS := -buildvcs=false -trimpath

.PHONY: build services images install demo test lint generate e2e-cases e2e-scale e2e-cluster e2e-optee e2e-optee-quick ta-optee ta tools clean
.PHONY: demo-attack lint-generated lint-sources bench-fleet bench-verifier tcb ta-reproduce ta-check fuzz fuzz-decoders mutate simulate e2e-faults soak
.PHONY: e2e-stages e2e-relay bench-relay bench bench-arm bench-stages unprotected unprotected-check

## bin/tidelock, with the simulated TA inside it
build: ta
	go build -o bin/ ./cli/tidelock

## The programs that a cluster runs
services: ta
	go build -o bin/ ./operator/cmd/... ./verifier/cmd/... ./node-agent/cmd/... github.com/nats-io/nats-server/v2

## dist/tidelock-images-ARCH.tar for each of ARCHS. With REGISTRY, the images are also pushed there
images: ta
	for arch in $(ARCHS); do images/compile.sh "$$arch" || exit; done
	go run ./images --push "$(REGISTRY)" $(ARCHS)

install: build
	install -D bin/tidelock "$(DESTDIR)$(PREFIX)/bin/tidelock"
	ln -sf tidelock "$(DESTDIR)$(PREFIX)/bin/kubectl-tidelock"

demo: build
	bin/tidelock run examples/room-temperature/pipeline.yaml --input examples/room-temperature/readings.csv

## A node cheats in three ways, and is caught each time
demo-attack: ta
	@go test -C e2e/dataplane -run '^TestDemo$$' -narrate

test: build services
	! command -v dpkg >/dev/null || images/compile.sh "$$(go env GOHOSTARCH)"
	scripts/chromium.sh
	scripts/destinations.sh
	command -v lua5.4 >/dev/null || scripts/apt.sh lua5.4
	cargo test --locked --package tidelock-core --package tidelock-lua
	scripts/python.sh test-compare
	assets=$$(scripts/envtest.sh) && KUBEBUILDER_ASSETS=$$assets go test -timeout 20m ./...

lint: lint-generated lint-sources

lint-generated:
	scripts/check-generated.sh

lint-sources: ta
	scripts/lint.sh

## Deep-copy functions, CRDs and RBAC, from the Go types, and the chart's copies of them
generate:
	scripts/generate.sh

## The cases over real data in ../shared
e2e-cases: build
	e2e/cases.sh

## Windows of ten million rows in 12 MiB, and the limits that they can meet. See docs/performance.md
e2e-scale: build services
	go test ./e2e/scale -count 1 -timeout 30m -v -full

## Pipelines that read each other, and Lua: on one machine, under OP-TEE and on the cluster. See docs/stages.md
e2e-stages: build services
	go test ./e2e/stages -count 1 -timeout 20m -seeds 10
	go test ./e2e/lua -count 1 -timeout 20m -full
	e2e/optee/test.sh -short -run 'Lua|Examples/fleet-total'
	e2e/cluster/run.sh -run 'Fleet/(^install|stages)'

## A relay: the ward of MQT-TZ in real time, cheats, restarts and 10,000 clients; then under OP-TEE and on the cluster. See docs/relay.md
e2e-relay: build services
	go test ./e2e/relay -count 1 -timeout 20m -v -full
	e2e/optee/test.sh -short -run TestANodeJoinsTheFleet
	e2e/cluster/run.sh -run 'Fleet/(^install|relay)'

## Kills each part of a fleet under load, KILLS times in all, at moments that follow from FIRST_SEED. See docs/durability.md
e2e-faults: build services
	assets=$$(scripts/envtest.sh) && KUBEBUILDER_ASSETS=$$assets go test ./e2e/fleet -count 1 -timeout 60m -v -run '^TestKills' -kills $(KILLS) -seed $(FIRST_SEED)

## Half an hour of steady load, beside an idle node. It fails if memory or disk grows
soak: build services
	assets=$$(scripts/envtest.sh) && KUBEBUILDER_ASSETS=$$assets go test ./e2e/fleet -count 1 -timeout 60m -v -run '^TestSoak' -soak 30m

## The chart on real kubelets: three of the lab's, or with E2E_KUBECONFIG those of that cluster
e2e-cluster: build
	e2e/cluster/run.sh

## The TA, the cases and an agent under OP-TEE on QEMU. The quick one leaves out the large cases
e2e-optee: build services
	e2e/optee/test.sh

e2e-optee-quick: build services
	e2e/optee/test.sh -short

## Tidelock against its peers in ../shared, for about 15 minutes, into dist/bench. BENCH_FLAGS=--help shows the choices
bench: build services unprotected
	@bench/compare/run.sh $(BENCH_FLAGS)

## target/bench/unprotected, which is `tidelock bench` without security. Go cannot see that the library has changed
unprotected: tools
	cargo build --locked --release --target-dir target --package tidelock-unprotected
	rm -f target/bench/unprotected
	go build -tags unprotected -o target/bench/ ./bench/unprotected

unprotected-check: unprotected
	go test -tags unprotected -count 1 ./bench/unprotected

## Large fleets on a real API server, for an hour. See docs/performance.md
bench-fleet: build services
	assets=$$(scripts/envtest.sh) && KUBEBUILDER_ASSETS=$$assets go test ./bench/fleet -run '^$$' -bench . -benchtime 1x -timeout 90m

## The verifier and NATS under thousands of stand-in nodes, for a quarter of an hour. See docs/verifier.md
bench-verifier: services
	go test ./bench/verifier -run '^$$' -bench . -benchtime 1x -timeout 60m

## The delayed-flights job of SecureStreams in Lua, beside a plain interpreter and built-in steps. See docs/lua.md
bench-stages: build
	command -v lua5.4 >/dev/null || scripts/apt.sh lua5.4
	go test ./bench/stages -run '^$$' -bench . -benchtime 3x

## A relay beside the same Mosquitto used plainly, for 1 to 1,024 subscribers. See docs/relay.md
bench-relay: services
	go test ./bench/relay -run '^$$' -bench . -benchtime 1x -v

## The instructions that a row takes in the signed TA, under OP-TEE on QEMU. See docs/ta.md
bench-arm: ta
	@bench/arm/run.sh $(WORKLOADS)

## dist/ta/UUID.ta for OP-TEE, signed with TA_KEY, and its reference values. See docs/ta.md
ta-optee:
	@scripts/ta/build.sh dist/ta "$$TA_KEY"

## The size of what must be trusted. It fails past the aims
tcb:
	@scripts/ta/tcb.sh

## Builds the TA twice, and compares
ta-reproduce:
	@scripts/ta/reproduce.sh

## The TA's size, its reproducibility and its signing
ta-check: tcb ta-reproduce
	@scripts/ta/test-signing.sh

## Fuzzes the TA's entries for FUZZ_SECONDS
fuzz:
	scripts/ta/fuzz.sh run $(FUZZ_SECONDS)

## Fuzzes each of the Go decoders for FUZZ_SECONDS
fuzz-decoders: tools
	scripts/fuzz-decoders.sh $(FUZZ_SECONDS)

## Takes out each of the verifier's checks in turn, and fails if no test notices
mutate: ta
	go run ./scripts/mutate

## Runs SEEDS seeds of the simulation from FIRST_SEED, prints what they covered, and lists those that fail. See docs/attacks.md
simulate: ta
	GOGC=800 go test -C e2e/dataplane -run '^TestSimulation$$' -timeout 0 -tally -seeds $(SEEDS) -first-seed $(FIRST_SEED)

ta: tools
	cargo build --locked --release --target-dir target --package tidelock-simulated
	cargo build --locked --release --target-dir target --package tidelock-simulated-lua
	install -C target/release/tidelock-simulated target/release/tidelock-simulated-lua engine/tee/embedded/

tools:
	@pkg-config --exists libzmq 2>/dev/null && command -v c++ >/dev/null || scripts/apt.sh libzmq3-dev pkg-config g++

clean:
	rm -rf bin dist target engine/tee/embedded/tidelock-simulated*
