#!/bin/busybox sh
# shellcheck shell=dash
# Runs in the guest, and starts each job that in-guest.sh leaves in the shared folder, so that one boot serves many commands.
# A program that runs from the shared folder is now and then many times slower than one in the guest's memory.
cp bytes.test core.test optee.test tidelock tidelock-agent /bin/ || exit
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
