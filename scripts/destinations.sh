#!/usr/bin/env bash
# Prints the folder of prometheus, mosquitto and its tools, with the libraries that this machine lacks for them.
# On first use it unpacks Debian's packages, whose installation would start servers.
set -euo pipefail

tools=${XDG_CACHE_HOME:-$HOME/.cache}/tidelock/destinations

if [[ ! -d $tools/programs ]]; then
  echo "Installing Prometheus and Mosquitto in $tools" >&2
  mkdir -p "$tools"
  work=$(mktemp -d "$tools/unpacking.XXXXXX")
  trap 'rm -rf "$work"' EXIT
  "$(dirname "${BASH_SOURCE[0]}")/debs.sh" --depends "$work" "$(dpkg --print-architecture)" prometheus mosquitto mosquitto-clients
  for deb in "$work"/*.deb; do
    package=$(dpkg-deb -f "$deb" Package)
    if [[ $package == prometheus || $package == mosquitto* ]] ||
      [[ $package == lib* && $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) != installed* ]]; then
      dpkg-deb -x "$deb" "$work/root"
    fi
  done
  mkdir "$work/bin"
  cp "$work"/root/usr/{bin/prometheus,bin/mosquitto_{passwd,pub,sub},sbin/mosquitto} "$work/bin/"
  find "$work/root" -name 'lib*.so.*' -exec cp -P -t "$work/bin" {} +
  mv -T "$work/bin" "$tools/programs" || [[ -d $tools/programs ]] # another run may have been quicker
fi
echo "$tools/programs"
