#!/usr/bin/env bash
# Installs what the other scripts lack: QEMU, the cross compilers, and the guest. It needs a Debian host.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

# The firmware is made last, so a guest that has it is whole.
install_guest() {
  [[ ! -f $guest/flash.bin ]] || return 0
  [[ $(debian_mirror) ]] || as_root apt-get -qq update
  [[ $(debian_mirror) ]] || die "apt knows no Debian mirror, and the guest is made of Debian's packages"
  echo "Making the arm64 guest in $guest" >&2
  "$here/make-guest.sh" "$(debian_mirror)"
}

command -v apt-get >/dev/null || die "this needs a Debian host: run it in a Debian container"
mkdir -p "$cache"
exec 9>"$cache/guest.lock" # clones share the cache
flock 9
"$repository/scripts/ta/setup.sh"
"$repository/scripts/apt.sh" qemu-system-arm make libssl-dev dpkg-dev xz-utils cpio socat debian-archive-keyring
install_guest
