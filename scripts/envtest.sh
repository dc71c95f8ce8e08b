#!/usr/bin/env bash
# Prints the folder that holds kube-apiserver, etcd and kubectl, for KUBEBUILDER_ASSETS.
# It installs them on first use: from conda-forge if micromamba is on PATH, or else with setup-envtest.
set -euo pipefail

kubernetes=1.34
home=${XDG_CACHE_HOME:-$HOME/.cache}/tidelock
assets=$home/envtest-$kubernetes

complete() { [[ -x $assets/kube-apiserver && -x $assets/etcd && -x $assets/kubectl ]]; }

from_conda() {
  local prefix=$home/conda-kubernetes-$kubernetes verb=create
  [[ ! -d $prefix/conda-meta ]] || verb=install
  micromamba "$verb" -y -q -p "$prefix" --override-channels -c conda-forge \
    "kubernetes-server=$kubernetes" "kubernetes-client=$kubernetes" etcd=3.4.16 >&2 && echo "$prefix/bin"
}

from_setup_envtest() {
  go run sigs.k8s.io/controller-runtime/tools/setup-envtest@v0.25.3 \
    use "$kubernetes.x" --bin-dir "$home/setup-envtest" -p path
}

if ! complete; then
  echo "Installing kube-apiserver $kubernetes, etcd and kubectl in $home" >&2
  mkdir -p "$assets"
  if command -v micromamba >/dev/null; then
    programs=$(from_conda)
  else
    programs=$(from_setup_envtest)
  fi
  # The links come last, so that an interrupted install is not taken for a whole one.
  ln -sf "$programs"/{kube-apiserver,etcd,kubectl} "$assets"
  complete || {
    echo "$programs lacks kube-apiserver, etcd or kubectl: remove $home and try again" >&2
    exit 1
  }
fi
echo "$assets"
