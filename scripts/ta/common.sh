# shellcheck shell=bash disable=SC2034
# What it takes to compile for arm64 and OP-TEE. It is sourced, not run.
repository=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
cache=$(realpath -m "${XDG_CACHE_HOME:-$HOME/.cache}/tidelock/optee")
devkit=$(realpath -m "${TA_DEV_KIT_DIR:-$cache/devkit}")
uuid=$(<"$repository/ta/optee/uuid.txt")
lua_uuid=$(<"$repository/ta/optee-lua/uuid.txt")
rust_target=aarch64-unknown-linux-gnu
# The small TA as it is linked, with its symbols. The large one has -lua after its name.
linked_ta=$repository/target/optee/$rust_target/release/tidelock-optee
# A toolchain that setup.sh had to add comes before the machine's own.
PATH=$cache/rust/bin:$PATH

die() {
  echo "${0##*/}: $*" >&2
  exit 125
}

debian_mirror() {
  # shellcheck disable=SC2016
  apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p
}

# plain_paths prints, one a line, the flags that keep this machine's folders out of panic messages.
plain_paths() {
  local registry
  # Each registry, and each mirror of one, has a folder of its own, which is there only after a download.
  cargo fetch --quiet --locked --target "$rust_target"
  for registry in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*; do echo "--remap-path-prefix=$registry=crates"; done
  echo "--remap-path-prefix=$repository=."
  # With the rust-src component, the standard library's paths would be local too.
  echo "--remap-path-prefix=$(rustc --print sysroot)/lib/rustlib/src/rust=/rustc/$(rustc -vV | sed -n 's/^commit-hash: //p')"
}

# cross_cargo RUSTFLAGS VERB [ARGUMENT]... runs cargo for arm64. The flags replace the user's, which are for the host.
cross_cargo() (
  cd "$repository" || exit
  flags=$({ tr ' ' '\n' <<<"$1" && plain_paths; } | grep . | paste -sd $'\x1f')
  unset "${!CARGO_PROFILE_@}" CARGO_INCREMENTAL
  CARGO_ENCODED_RUSTFLAGS=$flags TA_DEV_KIT_DIR=$devkit \
    CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
    cargo "$2" --locked --target "$rust_target" --target-dir "$repository/target/optee" "${@:3}"
)

# A TA has no libc. Start files would link it in, and so would detecting the processor's features at run time.
# A build id would be a digest of what stripping removes.
ta_flags="-C link-arg=-nostartfiles -C target-feature=+aes,+sha2 -C link-arg=-Wl,--build-id=none"
