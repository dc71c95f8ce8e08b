#!/usr/bin/env bash
# usage: cases.sh [TIDELOCK FLAGS [CASE]...]
# Runs the cases over real data that lie in ../shared, beside the repository. That data is not ours to ship.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

cases=../shared/cases
if [[ ! -x $cases/check ]]; then
  echo "skipped: the cases over real data need $cases, which is not there"
  exit
fi

tidelock=${1:-bin/tidelock} settings=("${@:2:1}") names=("${@:3}")
((${#settings[@]})) || settings=("" "--lanes 1 --batch-rows 100" "--lanes 4 --secure-memory 4Mi")
for flags in "${settings[@]}"; do
  echo "with ${flags:-no flags}"
  # shellcheck disable=SC2086 # the flags are meant to split
  "$cases/check" "$tidelock" "${names[@]/#/$cases/}" -- $flags
done
