#!/usr/bin/env bash
# usage: build-ta.sh FOLDER
# Builds ta/optee and writes it to FOLDER/UUID.ta, signed with OP-TEE's default key, which is public.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

[[ $# == 1 && -d $1 ]] || die "usage: build-ta.sh FOLDER"
"$here/setup.sh"
cross_cargo "$ta_flags" build --quiet --release --package tidelock-optee
elf=$repository/target/optee/$rust_target/release/tidelock-optee

# Anything left for a dynamic linker would fail only when the TA is loaded.
imports=$(aarch64-linux-gnu-readelf -W --dynamic --dyn-syms "$elf" | awk '/\(NEEDED\)/ || ($7 == "UND" && $8)')
[[ -z $imports ]] || die "the TA needs code that OP-TEE cannot supply:"$'\n'"$imports"

uuid=$(<"$repository/ta/optee/uuid.txt")
aarch64-linux-gnu-objcopy --strip-unneeded "$elf" "$elf.stripped"
# Debian's own Python is the one that sees python3-cryptography and python3-pyelftools.
/usr/bin/python3 "$guest/devkit/scripts/sign_encrypt.py" sign-enc --uuid "$uuid" \
  --key "$guest/devkit/keys/default_ta.pem" --in "$elf.stripped" --out "$1/$uuid.ta" >/dev/null
echo "The signed TA has $(stat -c %s "$1/$uuid.ta") bytes" >&2
