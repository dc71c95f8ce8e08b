#!/usr/bin/env bash
# Installs what the other scripts lack: QEMU, the cross compilers, and the guest. It needs a Debian host.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

debian_mirror() {
  # shellcheck disable=SC2016
  apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p
}

install_packages() {
  local package missing=()
  for package in qemu-system-arm gcc-aarch64-linux-gnu libc6-dev-arm64-cross gcc libc6-dev make libssl-dev \
    dpkg-dev xz-utils cpio socat python3-cryptography python3-pyelftools debian-archive-keyring; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}" >&2
  as_root apt-get -qq update
  as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "${missing[@]}" >/dev/null
}

has_rust_target() { [[ -d $(rustc --print target-libdir --target "$rust_target" 2>/dev/null) ]]; }

install_rust_target() {
  has_rust_target && return
  command -v rustup >/dev/null && rustup target add "$rust_target" && has_rust_target && return
  command -v micromamba >/dev/null ||
    die "Rust has no $rust_target target, and rustup did not add it: add it, or install micromamba"
  echo "Installing Rust for arm64 in $cache/rust" >&2
  micromamba create -qy -r "$cache/mamba" -p "$cache/rust" --override-channels -c conda-forge \
    rust=1.94.0 "rust-std-$rust_target" >&2
  rm -rf "$cache/mamba"
  hash -r
}

# The guest is made again only when its recipe changes or an earlier attempt stopped half way.
install_guest() {
  local recipe
  recipe=$(cat "$here/make-guest.sh" - <<<"$kernel_address" | sha256sum)
  [[ -f $guest/recipe && $(<"$guest/recipe") == "$recipe" ]] && return
  [[ $(debian_mirror) ]] || as_root apt-get -qq update
  [[ $(debian_mirror) ]] || die "apt knows no Debian mirror, and the guest is made of Debian's packages"
  echo "Making the arm64 guest in $guest" >&2
  "$here/make-guest.sh" "$(debian_mirror)"
  echo "$recipe" >"$guest/recipe"
}

command -v apt-get >/dev/null || die "this needs a Debian host: run it in a Debian container"
mkdir -p "$cache"
cd "$repository" # where rustup chooses the toolchain that the build will use
install_packages
install_rust_target
install_guest
