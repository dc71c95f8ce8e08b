#!/usr/bin/env bash
# Builds the TAs here, and again from nothing as if on another machine, and fails unless the two are the same.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$repository"
scripts/ta/build.sh "$scratch/first" >"$scratch/said" 2>&1 || die "$(<"$scratch/said")"

# The sources, the crates and the development kit all get other paths, and the sources other times.
mkdir "$scratch/sources" "$scratch/cargo"
cp -r Cargo.toml Cargo.lock go.mod go.sum scripts ta wire "$scratch/sources"
ln -s "${CARGO_HOME:-$HOME/.cargo}"/* "$scratch/cargo"
cp -rL "$devkit" "$scratch/kit"
(
  umask 077
  export CARGO_HOME=$scratch/cargo TA_DEV_KIT_DIR=$scratch/kit TZ=Pacific/Chatham LC_ALL=C
  "$scratch/sources/scripts/ta/build.sh" "$scratch/second"
) >"$scratch/said" 2>&1 || die "$(<"$scratch/said")"

# The signed files differ, since each RSA-PSS signature has a salt of its own.
for elf in {"$uuid","$lua_uuid"}.stripped.elf; do
  cmp "$scratch"/{first,second}/"$elf" || die "two builds of the same sources differ"
done
diff "$scratch"/{first,second}/reference-values.yaml || die "two builds of the same sources have different reference values"
echo "Two builds with $(rustc -V) are the same:"
cat "$scratch/first/reference-values.yaml"
