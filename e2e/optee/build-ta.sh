#!/usr/bin/env bash
# usage: build-ta.sh FOLDER
# Writes to FOLDER a TA that the guest's firmware loads, the stand-in that it asks for a quote,
# and what signing_test.go and fuzz_test.go need.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

[[ $# == 1 && -d $1 ]] || die "usage: build-ta.sh FOLDER"
"$repository/scripts/ta/build.sh" "$1" >&2
"$here/build-pseudo-ta.sh" "$1"

command -v openssl >/dev/null || "$repository/scripts/apt.sh" openssl
/usr/bin/python3 "$devkit/scripts/sign_encrypt.py" sign-enc --uuid "$uuid" --key <(openssl genrsa 2048) \
  --in "$1/$uuid.stripped.elf" --out "$1/other-key.signed" >/dev/null

cross_cargo "-C target-feature=+crt-static" build --quiet --package tidelock-core --example replay
aarch64-linux-gnu-strip -o "$1/replay" "$repository/target/optee/$rust_target/debug/examples/replay"
cp "$repository/ta/fuzz/corpus.txt" "$1"
