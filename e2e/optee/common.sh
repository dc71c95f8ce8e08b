# shellcheck shell=bash disable=SC2034
# What the scripts in this folder share. It is sourced, not run.
here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
repository=$(realpath "$here/../..")
cache=$(realpath -m "${XDG_CACHE_HOME:-$HOME/.cache}/tidelock/optee")
guest=$cache/guest
# The firmware jumps to this address, and QEMU puts the kernel there.
kernel_address=0x60000000
rust_target=aarch64-unknown-linux-gnu
# A toolchain that setup.sh had to add comes before the machine's own.
PATH=$cache/rust/bin:$PATH

die() {
  echo "${0##*/}: $*" >&2
  exit 125
}

# cross_cargo RUSTFLAGS VERB [ARGUMENT]... runs cargo for arm64. The flags replace the user's, which are for the host.
cross_cargo() {
  env -C "$repository" -u CARGO_ENCODED_RUSTFLAGS RUSTFLAGS="$1" TA_DEV_KIT_DIR="$guest/devkit" \
    CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
    cargo "$2" --locked --target "$rust_target" --target-dir "$repository/target/optee" "${@:3}"
}

# A TA has no libc. Start files would link it in, and so would detecting the processor's features at run time.
ta_flags="-C link-arg=-nostartfiles -C target-feature=+aes,+sha2"
