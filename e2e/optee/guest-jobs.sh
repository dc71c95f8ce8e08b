#!/bin/busybox sh
# shellcheck shell=dash
# Runs in the guest, and starts each job that in-guest.sh leaves in the shared folder, so that one boot serves many commands.
export PATH=/host:$PATH
while sleep 0.5; do
  for job in jobs/*/waiting; do
    [ -e "$job" ] || continue
    job=${job%/*}
    mv "$job/waiting" "$job/command"
    (
      sh "$job/command" >"$job/stdout" 2>"$job/stderr"
      echo $? >"$job/status"
    ) &
  done
done
