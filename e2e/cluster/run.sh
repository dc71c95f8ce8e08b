#!/usr/bin/env bash
# usage: run.sh [FLAGS FOR GO TEST...]
# Runs the suite on the cluster of E2E_KUBECONFIG. Without that it brings up the lab, and always takes it down.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
export GOFLAGS='-buildvcs=false -trimpath'
suite=(go test -count=1 -v -timeout 25m)
scripts/chromium.sh

if [[ ${E2E_KUBECONFIG:-} ]]; then
  kubeconfig=$(realpath -e "$E2E_KUBECONFIG")
  E2E_KUBECONFIG=$kubeconfig E2E_LAB='' exec "${suite[@]}" ./e2e/cluster "$@"
fi

arch=$(go env GOARCH) lab=$PWD/e2e/cluster/lab/lab.sh
scripts/destinations.sh >/dev/null # Mosquitto, as nothing can be fetched from the lab's network
make images ARCHS="$arch" REGISTRY=
scripts/ta/build.sh dist/e2e-cluster # under the development key, so not where make ta-optee puts the user's
ta=$PWD/dist/e2e-cluster/$(<ta/optee/uuid.txt).ta

"$lab" up 3
trap '"$lab" down' EXIT
trap 'exit 1' HUP INT TERM
"$lab" load "dist/tidelock-images-$arch.tar"
kubeconfig=$("$lab" exec printenv KUBECONFIG)

# The suite is built out here, and runs in the lab's network. Only `wait` lets a signal in at once.
E2E_KUBECONFIG=$kubeconfig E2E_LAB=$lab E2E_TA=$ta "${suite[@]}" -exec "'$lab' exec" ./e2e/cluster "$@" &
wait $!
