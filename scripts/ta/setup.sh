#!/usr/bin/env bash
# Installs what building the TA lacks: the cross compilers and, unless TA_DEV_KIT_DIR names one, Debian's development kit.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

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

install_devkit() {
  local as_root=() private
  command -v apt-get >/dev/null || die "without apt there is no Debian development kit: set TA_DEV_KIT_DIR to your board's"
  "$repository/scripts/apt.sh" debian-archive-keyring
  ((EUID == 0)) || as_root=(sudo)
  [[ $(debian_mirror) ]] || "${as_root[@]}" apt-get -qq update
  [[ $(debian_mirror) ]] || die "apt knows no Debian mirror: set TA_DEV_KIT_DIR to your board's development kit"
  echo "Installing Debian's TA development kit in $devkit" >&2
  work=$(mktemp -d "$cache/devkit.XXXXXX")
  trap 'rm -rf "$work"' EXIT
  cd "$work"

  # A private apt state keeps trixie and arm64 out of the host's own.
  mkdir -p lists/partial none
  touch status
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(debian_mirror) trixie main" >sources.list
  private=(-qq -o "Dir::State=$work" -o "Dir::State::status=$work/status" -o "Dir::Cache=$work"
    -o "Dir::Etc::SourceList=$work/sources.list" -o "Dir::Etc::SourceParts=$work/none" -o APT::Architecture=arm64
    -o APT::Architectures=arm64 -o Acquire::Languages=none -o "APT::Sandbox::User=$(id -un)")
  apt-get "${private[@]}" update --error-on=any
  apt-get "${private[@]}" download optee-os-dev
  dpkg-deb -x optee-os-dev_*.deb parts
  # Another build may have won the race.
  mv -T parts/usr/lib/optee-os-dev/vexpress-qemu_armv8a "$devkit" || [[ -d $devkit ]]
}

mkdir -p "$cache"
cd "$repository" # where rustup chooses the toolchain that the build will use
[[ ${TA_DEV_KIT_DIR:-} || -d $devkit ]] || (install_devkit)
for part in lib/libutee.a src/ta.ld.S scripts/sign_encrypt.py; do
  [[ -f $devkit/$part ]] || die "$devkit has no $part: set TA_DEV_KIT_DIR to the export-ta_arm64 folder of an OP-TEE build"
done
if command -v apt-get >/dev/null; then
  scripts/apt.sh gcc-aarch64-linux-gnu libc6-dev-arm64-cross gcc libc6-dev python3-cryptography
fi
command -v aarch64-linux-gnu-gcc >/dev/null || die "there is no aarch64-linux-gnu-gcc: install it, and Python's cryptography"
aarch64-linux-gnu-objdump -f "$devkit/lib/libutee.a" 2>/dev/null | grep 'architecture: aarch64' >/dev/null ||
  die "$devkit is not for 64-bit ARM: set TA_DEV_KIT_DIR to the export-ta_arm64 folder of an OP-TEE build"
install_rust_target
