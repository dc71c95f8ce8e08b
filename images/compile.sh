#!/usr/bin/env bash
# usage: compile.sh ARCH
# Puts the images' stripped programs in dist/ARCH/bin, and the libraries that they load in dist/ARCH/sysroot.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

arch=${1:-}
out=$PWD/dist/$arch
ta=$out/bin/tidelock-simulated

# Nothing differs from `make services` but the TA and the link, so the two share Go's build cache.
prepare_native() {
  scripts/apt.sh ca-certificates binutils
  ln -sfn / "$out/sysroot"
  strip -o "$ta" engine/tee/embedded/tidelock-simulated
}

prepare_arm64() {
  # shellcheck source=scripts/ta/common.sh
  . scripts/ta/common.sh
  if ! command -v aarch64-linux-gnu-gcc >/dev/null || [[ ! -d $(rustc --print target-libdir --target "$rust_target") ]]; then
    scripts/ta/setup.sh
  fi
  cross_cargo "" build --release --package tidelock-simulated
  aarch64-linux-gnu-strip -o "$ta" "target/optee/$rust_target/release/tidelock-simulated"

  images/sysroot.sh "$out/sysroot" arm64
  # shellcheck source=images/arm64.sh
  . images/arm64.sh
}

case $(go env GOHOSTARCH)/$arch in
  amd64/amd64 | arm64/arm64) prepare=prepare_native ;;
  amd64/arm64) prepare=prepare_arm64 ;;
  *)
    echo "compile.sh: cannot build for '$arch' here: amd64 builds amd64 and arm64, and arm64 builds arm64" >&2
    exit 2
    ;;
esac
mkdir -p "$out/bin"
"$prepare"

# An overlay embeds this architecture's TA, and leaves the file that other builds embed as it is.
printf '{"Replace": {"engine/tee/embedded/tidelock-simulated": "dist/%s/bin/tidelock-simulated"}}\n' "$arch" >"$out/overlay.json"
# A build ID would depend on where the repository is.
go build -buildvcs=false -trimpath -overlay "$out/overlay.json" -ldflags="-s -w -buildid= ${find_libzmq:-}" -o "$out/bin/" \
  ./operator/cmd/... ./verifier/cmd/... ./node-agent/cmd/... github.com/nats-io/nats-server/v2
