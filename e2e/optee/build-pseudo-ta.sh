#!/usr/bin/env bash
# usage: build-pseudo-ta.sh FOLDER
# Writes FOLDER/pseudo-ta.signed. It is not named *.ta, as the guest would then install it for every test.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

attestation=39800861-182a-4720-9b67-2bcd622bc0b5
objects=$(mktemp -d)
trap 'rm -rf "$objects"' EXIT
MAKEFLAGS='' make -s -C "$here/pseudo-ta" -f "$devkit/mk/ta_dev_kit.mk" O="$objects" BINARY=$attestation \
  TA_DEV_KIT_DIR="$devkit" CROSS_COMPILE=aarch64-linux-gnu- PYTHON3=/usr/bin/python3 >/dev/null
cp "$objects/$attestation.ta" "$1/pseudo-ta.signed"
