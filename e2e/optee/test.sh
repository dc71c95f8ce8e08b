#!/usr/bin/env bash
# usage: test.sh [FLAG]...
# Boots OP-TEE in QEMU, and runs there the core's own tests and this folder's Go tests, which get the flags.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

"$here/build-ta.sh" "$folder"

# Cargo gives a test program a name of its own making, and tells it to the runner.
CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="install -t $folder" \
  cross_cargo "-C target-feature=+crt-static" test --package tidelock-core --lib
mv "$folder"/tidelock_core-* "$folder/core.test"

CGO_ENABLED=0 GOOS=linux GOARCH=arm64 go test -C "$here" -c -tags optee -o "$folder/optee.test"

"$here/boot.sh" "$folder" sh -c './core.test && ./optee.test -test.v "$@"' sh "$@"
