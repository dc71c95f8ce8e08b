#!/usr/bin/env bash
# Prints the path of helm, which it installs on first use: from conda-forge if micromamba is on PATH, or else from source.
set -euo pipefail

version=4.2.0
tools=${XDG_CACHE_HOME:-$HOME/.cache}/tidelock/helm-$version

if [[ ! -x $tools/bin/helm ]]; then
  echo "Installing helm $version in $tools" >&2
  if command -v micromamba >/dev/null; then
    micromamba create -qy -p "$tools" --override-channels -c conda-forge --no-deps "kubernetes-helm=$version" >&2
  else
    GOBIN=$tools/bin go install "helm.sh/helm/v4/cmd/helm@v$version"
  fi
fi
echo "$tools/bin/helm"
