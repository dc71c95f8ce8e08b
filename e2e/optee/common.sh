# shellcheck shell=bash disable=SC2034
# What the scripts in this folder share. It is sourced, not run.
here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
# The guest's firmware is Debian's, whatever board the user builds for.
unset TA_DEV_KIT_DIR
# shellcheck source-path=SCRIPTDIR source=../../scripts/ta/common.sh
. "$here/../../scripts/ta/common.sh"
# The firmware jumps to this address, and QEMU puts the kernel there.
kernel_address=0x60000000
# Each recipe has a folder of its own, so that clones at different commits do not remake one another's guest.
guest=$cache/guest-$(cat "$here/make-guest.sh" - <<<"$kernel_address" | sha256sum | cut -c-12)

# go_for_guest FOLDER makes Go compile for the guest, and puts in FOLDER the libraries that its programs load.
# The working directory must be the repository's root.
go_for_guest() {
  local sysroot=$repository/dist/arm64/sysroot
  [[ -f $sysroot/pkgconfig/libzmq.pc ]] || images/sysroot.sh "$sysroot" arm64
  mkdir -p "$1/lib"
  find "$sysroot" -path '*/lib/aarch64-linux-gnu/lib*.so.*' -exec cp -Pt "$1/lib" {} +
  # shellcheck source=images/arm64.sh
  . images/arm64.sh
}
