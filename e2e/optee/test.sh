#!/usr/bin/env bash
# usage: test.sh [FLAG]...
# Builds all that runs under OP-TEE, and runs the tests in e2e/guest, which boot it in QEMU. They get the flags:
# -short is CI's selection, and `-run TestTheTA -inside PATTERN` runs some of this folder's tests. They need bin/.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

GUEST_FOLDER=$(mktemp -d)
trap 'rm -rf "$GUEST_FOLDER"' EXIT
"$here/build.sh" "$GUEST_FOLDER"

cd "$repository"
KUBEBUILDER_ASSETS=$(scripts/envtest.sh)
export GUEST_FOLDER KUBEBUILDER_ASSETS GUEST_TA_KEY=$devkit/keys/default_ta.pem
go test -tags optee -count=1 -timeout 50m -v ./e2e/guest "$@"
