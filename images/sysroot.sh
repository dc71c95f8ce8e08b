#!/usr/bin/env bash
# usage: sysroot.sh FOLDER ARCH
# Unpacks libzmq and all that it needs, for another architecture, with as much of dpkg's records as the packer reads.
# It fetches them afresh each time, so that an image gets Debian's latest fixes.
set -euo pipefail

root=$1 arch=$2
debs=$(dirname "${BASH_SOURCE[0]}")/../scripts/debs.sh
rm -rf "$root"
mkdir -p "$root"/{debs,pkgconfig,var/lib/dpkg/info}
"$debs" --depends "$root/debs" "$arch" libzmq5
"$debs" "$root/debs" "$arch" libzmq3-dev ca-certificates base-files

for deb in "$root"/debs/*.deb; do
  dpkg-deb --vextract "$deb" "$root" | cut -c2- >"$root/var/lib/dpkg/info/$(dpkg-deb --field "$deb" Package):$arch.list"
  dpkg-deb --field "$deb" && echo
done >"$root/var/lib/dpkg/status"
rm -r "$root/debs"

# Debian's own file asks for the headers of all libzmq's libraries, which only a static link needs.
cat >"$root/pkgconfig/libzmq.pc" <<END
Name: libzmq
Description: ZeroMQ for $arch
Version: 4
Cflags: -I$root/usr/include
Libs: -L$(dirname "$root"/usr/lib/*/libzmq.so) -lzmq
END
