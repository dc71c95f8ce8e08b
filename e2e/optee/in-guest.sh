#!/usr/bin/env bash
# usage: GUEST_FOLDER=FOLDER in-guest.sh COMMAND [ARGUMENT]...
# Runs a command in the guest that was booted with `boot.sh FOLDER sh guest-jobs.sh`, and gives its output and status.
set -euo pipefail

mkdir -p "$GUEST_FOLDER/jobs"
job=$(mktemp -d "$GUEST_FOLDER/jobs/XXXXXX")
trap 'rm -rf "$job"' EXIT
echo "exec ${*@Q}" >"$job/new"
mv "$job/new" "$job/waiting"
# Whoever stops the guest removes the jobs.
while [[ -d $job && ! -s $job/status ]]; do sleep 0.1; done
cat "$job/stdout"
cat "$job/stderr" >&2
exit "$(<"$job/status")"
