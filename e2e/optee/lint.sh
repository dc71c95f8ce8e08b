#!/usr/bin/env bash
# Runs clippy for arm64, the only target that compiles the OP-TEE shell and the NEON kernels.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

"$repository/scripts/ta/setup.sh"
cross_cargo "$ta_flags" clippy --quiet --release --package tidelock-optee -- -D warnings
cross_cargo "$ta_flags" clippy --quiet --release --package tidelock-optee-lua -- -D warnings
cross_cargo "$ta_flags" clippy --quiet --release --package tidelock-core --all-targets -- -D warnings
