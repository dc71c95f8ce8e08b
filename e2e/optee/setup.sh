#!/usr/bin/env bash
# Installs what the other scripts lack: QEMU, the cross compilers, and the guest. It needs a Debian host.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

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
"$repository/scripts/ta/setup.sh"
"$repository/scripts/apt.sh" qemu-system-arm make libssl-dev dpkg-dev xz-utils cpio socat debian-archive-keyring
install_guest
