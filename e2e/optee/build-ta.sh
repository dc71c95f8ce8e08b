#!/usr/bin/env bash
# usage: build-ta.sh FOLDER
# Writes to FOLDER a TA that the guest's firmware loads, whatever board the user builds for.
# Beside it goes the stand-in that it asks for a quote.
set -euo pipefail
env -u TA_DEV_KIT_DIR "$(dirname "${BASH_SOURCE[0]}")/../../scripts/ta/build.sh" "$1" >&2
"$(dirname "${BASH_SOURCE[0]}")/build-pseudo-ta.sh" "$1"
