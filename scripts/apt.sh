#!/usr/bin/env bash
# usage: apt.sh PACKAGE...
# Installs the Debian packages that are missing.
set -euo pipefail

command -v apt-get >/dev/null || {
  echo "This system has no apt. Install its equivalents of these, and try again: $*" >&2
  exit 1
}
missing=()
for package; do
  [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done
((${#missing[@]})) || exit 0

exec 9<"${BASH_SOURCE[0]}"
flock 9 # apt-get update does not wait for another
echo "Installing ${missing[*]}" >&2
as_root=()
((EUID == 0)) || as_root=(sudo)
"${as_root[@]}" apt-get -qq update
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 install --no-install-recommends "${missing[@]}" >/dev/null
