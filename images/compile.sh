#!/usr/bin/env bash
# usage: compile.sh ARCH
# Puts the stripped programs of the images in dist/ARCH/bin, and links dist/ARCH/sysroot to their libraries.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

arch=${1:-}
[[ $arch == amd64 || $arch == arm64 ]] || {
  echo "compile.sh: architecture '$arch': it must be amd64 or arm64" >&2
  exit 2
}
out=$PWD/dist/$arch
rm -rf "$out"
mkdir -p "$out/bin"

# Nothing here differs from `make services` until the link, so the two share Go's build cache.
scripts/apt.sh ca-certificates binutils
ln -s / "$out/sysroot"
strip -o "$out/bin/tidelock-simulated" engine/tee/embedded/tidelock-simulated

# An overlay embeds this architecture's TA, and leaves the file that other builds embed as it is.
printf '{"Replace": {"engine/tee/embedded/tidelock-simulated": "dist/%s/bin/tidelock-simulated"}}\n' "$arch" >"$out/overlay.json"
go build -buildvcs=false -trimpath -overlay "$out/overlay.json" -ldflags='-s -w' -o "$out/bin/" \
  ./operator/cmd/... ./verifier/cmd/... ./node-agent/cmd/... github.com/nats-io/nats-server/v2
