#!/usr/bin/env bash
# usage: run.sh [WORKLOAD]...
# Builds the TA and this folder's program, and runs them in a guest whose clocks count instructions.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=../../e2e/optee/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/../../e2e/optee/common.sh"

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$repository"
"$here/setup.sh"
scripts/ta/build.sh "$folder" >"$folder/said" 2>&1 || die "$(<"$folder/said")"
go_for_guest "$folder"
go build -ldflags="-s -w $find_libzmq" -o "$folder/count" ./bench/arm

# The clocks leap ahead whenever the guest waits for the host, so the program must not be paged in from there.
"$here/boot.sh" -i -t 1800 "$folder" sh -c 'cp count /bin/ && exec count "$@"' sh "$@"
