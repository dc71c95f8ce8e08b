#!/usr/bin/env bash
# Generates files again, and fails if that changes any.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

generated() { find api config charts/tidelock/generated -type f -exec sha256sum {} + | sort; }
before=$(generated)
scripts/generate.sh
[[ $(generated) == "$before" ]] || {
  echo "Generated files were out of date: commit what make generate has changed" >&2
  exit 1
}
