#!/usr/bin/env bash
# Lints all Go, Rust, Python and shell, and the chart. It writes nothing in the tree.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

version=2.12.2
tools=${XDG_CACHE_HOME:-$HOME/.cache}/tidelock/golangci-lint-$version
if [[ ! -x $tools/bin/golangci-lint ]]; then
  echo "Installing golangci-lint $version in $tools" >&2
  if command -v micromamba >/dev/null; then # which saves minutes of compiling
    micromamba create -qy -p "$tools" --override-channels -c conda-forge --no-deps "golangci-lint=$version"
  else
    GOBIN=$tools/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
  fi
fi
command -v shellcheck >/dev/null || scripts/apt.sh shellcheck

"$tools/bin/golangci-lint" run ./...
"$tools/bin/golangci-lint" run --build-tags optee ./e2e/guest/... ./e2e/optee/...
"$tools/bin/golangci-lint" run --build-tags unprotected ./bench/unprotected ./wire ./engine/tee
go mod tidy -diff

cargo fmt --all --check
cargo clippy --locked --quiet --release --all-targets -- -D warnings # which shares the build of ring
e2e/optee/lint.sh
rustfmt --check --edition 2024 ta/fuzz/src/main.rs

scripts/python.sh lint

git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck --external-sources

helm=$(scripts/helm.sh)
for values in charts/tidelock/values.yaml charts/testdata/{everything,external}.yaml; do
  "$helm" lint --strict --quiet charts/tidelock --values "$values"
done
