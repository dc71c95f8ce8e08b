#!/usr/bin/env bash
# usage: build.sh FOLDER
# Puts in FOLDER all that the tests run in the guest.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

[[ $# == 1 && -d $1 ]] || die "usage: build.sh FOLDER"
folder=$(realpath "$1")
cd "$repository"
"$here/setup.sh"
"$here/build-ta.sh" "$folder"
cp "$here/guest-jobs.sh" "$folder"

# Cargo gives a test program a name of its own making, and tells it to the runner.
CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="install -t $folder" \
  cross_cargo "-C target-feature=+crt-static" test --package tidelock-core --lib
mv "$folder"/tidelock_core-* "$folder/core.test"
# Cargo would link the shell's tests as a TA.
rustc --test --edition 2024 -O --target "$rust_target" -C linker=aarch64-linux-gnu-gcc -C target-feature=+crt-static \
  -o "$folder/bytes.test" ta/optee/src/bytes.rs

go_for_guest "$folder"
go build -ldflags="-s -w $find_libzmq" -o "$folder/" ./e2e/optee/tidelock ./node-agent/cmd/tidelock-agent
go test -c -vet=off -ldflags="-s -w $find_libzmq" -tags optee -o "$folder/optee.test" ./e2e/optee
