#!/usr/bin/env bash
# Prints the path of promtool. On first use it unpacks Debian's prometheus, whose installation would start a server.
set -euo pipefail

tools=${XDG_CACHE_HOME:-$HOME/.cache}/tidelock/promtool

if [[ ! -x $tools/promtool ]]; then
  echo "Installing promtool in $tools" >&2
  mkdir -p "$tools"
  work=$(mktemp -d "$tools/unpacking.XXXXXX")
  trap 'rm -rf "$work"' EXIT
  "$(dirname "${BASH_SOURCE[0]}")/debs.sh" "$work" "$(dpkg --print-architecture)" prometheus
  dpkg-deb -x "$work"/prometheus_*.deb "$work"
  mv "$work/usr/bin/promtool" "$tools/"
fi
echo "$tools/promtool"
