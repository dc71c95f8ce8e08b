#!/usr/bin/env bash
# usage: compile.sh ARCH
# Puts the images' stripped programs in dist/ARCH/bin, and the libraries that they load in dist/ARCH/sysroot.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

arch=${1:-}
out=$PWD/dist/$arch
tas=(tidelock-simulated tidelock-simulated-lua)

# Nothing differs from `make services` but the TAs and the link, so the two share Go's build cache.
prepare_native() {
  scripts/apt.sh ca-certificates binutils
  ln -sfn / "$out/sysroot"
  for ta in "${tas[@]}"; do strip -o "$out/bin/$ta" "engine/tee/embedded/$ta"; done
}

prepare_arm64() {
  # shellcheck source=scripts/ta/common.sh
  . scripts/ta/common.sh
  if ! command -v aarch64-linux-gnu-gcc >/dev/null || [[ ! -d $(rustc --print target-libdir --target "$rust_target") ]]; then
    scripts/ta/setup.sh
  fi
  for ta in "${tas[@]}"; do # one at a time, or the small one would get the feature lua too
    cross_cargo "" build --release --package "$ta"
    aarch64-linux-gnu-strip -o "$out/bin/$ta" "target/optee/$rust_target/release/$ta"
  done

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

# An overlay embeds this architecture's TAs, and leaves the files that other builds embed as they are.
replaced=$(for ta in "${tas[@]}"; do echo "\"engine/tee/embedded/$ta\": \"dist/$arch/bin/$ta\""; done | paste -sd,)
echo "{\"Replace\": {$replaced}}" >"$out/overlay.json"
# A build ID would depend on where the repository is.
go build -buildvcs=false -trimpath -overlay "$out/overlay.json" -ldflags="-s -w -buildid= ${find_libzmq:-}" -o "$out/bin/" \
  ./operator/cmd/... ./verifier/cmd/... ./node-agent/cmd/... github.com/nats-io/nats-server/v2
