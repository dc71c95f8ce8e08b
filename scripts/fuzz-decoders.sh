#!/usr/bin/env bash
# Runs each Go fuzz target on one core, for so many seconds. Go saves an input that fails under the package's testdata.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

seconds=${1:-60}
[[ $seconds =~ ^[1-9][0-9]*$ ]] || { echo "fuzz-decoders.sh: '$seconds' is not a number of seconds" >&2 && exit 2; }

status=0
while IFS=: read -r file declaration; do
  package=./$(dirname "$file") target=${declaration#func }
  # By default Go spends up to a minute on shrinking each new input.
  if log=$(go test "$package" -run '^$' -fuzz "^$target\$" -fuzztime "${seconds}s" -fuzzminimizetime 20x -parallel 1 2>&1 </dev/null); then
    echo "$package $target: $(grep -o 'execs: [0-9]*' <<<"$log" | tail -1)"
  else
    echo "$log"
    status=1
  fi
done < <(git grep -o '^func Fuzz[A-Za-z]*' -- '*_test.go')
exit "$status"
