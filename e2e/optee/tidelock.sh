#!/usr/bin/env bash
# usage: GUEST_FOLDER=FOLDER tidelock.sh run PIPELINE [--input=[SOURCE=]FILE]... [--report FILE] [FLAG]...
# Stands in for bin/tidelock: it takes the files that the arguments name to the guest, and runs the command there.
set -euo pipefail

files=$(mktemp -d "$GUEST_FOLDER/files.XXXXXX")
trap 'rm -rf "$files"' EXIT
arguments=() previous='' report=''
for argument; do
  file=${argument##*=} copy=${files##*/}/${#arguments[@]}-${argument##*/}
  if [[ $previous == --report ]]; then
    report=$argument argument=${files##*/}/report
  elif [[ -f $file ]]; then
    cp "$file" "$GUEST_FOLDER/$copy"
    argument=${argument%"$file"}$copy
  fi
  arguments+=("$argument") previous=$argument
done

"$(dirname "${BASH_SOURCE[0]}")/in-guest.sh" tidelock "${arguments[@]}"
[[ -z $report ]] || cp "$files/report" "$report"
