#!/usr/bin/env bash
# usage: debs.sh [--depends] FOLDER ARCH PACKAGE...
# Downloads packages of this machine's Debian release into a folder, and with --depends all that they need.
# It keeps an apt state of its own, so it takes no root and changes nothing on the machine.
set -euo pipefail

verb=(download)
[[ $1 != --depends ]] || { verb=(install --download-only --no-install-recommends) && shift; }
folder=$(realpath "$1") arch=$2
shift 2
command -v apt-get >/dev/null || {
  echo "This system has no apt, which is to fetch $*: run this in a Debian container" >&2
  exit 1
}

state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mkdir -p "$state/lists/partial" "$folder/partial"
touch "$state/status"
private=(-qq -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state"
  -o "Dir::Cache::Archives=$folder" -o "APT::Architecture=$arch" -o "APT::Architectures=$arch"
  -o Acquire::Languages=none -o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=true)
cd "$folder"
apt-get "${private[@]}" update --error-on=any >&2
apt-get "${private[@]}" "${verb[@]}" "$@" >&2
rmdir partial
