#!/usr/bin/env bash
# Regenerates the deep-copy functions, config/crd and config/rbac from the Go types and their markers, and the chart's copies.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

version=v0.23.0
tools=${XDG_CACHE_HOME:-$HOME/.cache}/tidelock/controller-gen-$version

if [[ ! -x $tools/controller-gen ]]; then
  echo "Installing controller-gen $version in $tools" >&2
  GOBIN=$tools go install "sigs.k8s.io/controller-tools/cmd/controller-gen@$version"
fi

"$tools/controller-gen" object crd paths=./api/... output:crd:artifacts:config=config/crd/bases
"$tools/controller-gen" rbac:roleName=tidelock-operator paths=./operator output:rbac:artifacts:config=config/rbac

# A packaged chart cannot reach outside its folder, so it gets copies.
chart=charts/tidelock/generated
rm -rf "$chart"
mkdir -p "$chart/crds"
cp config/crd/bases/*.yaml "$chart/crds/"
cp config/rbac/role.yaml "$chart/"
