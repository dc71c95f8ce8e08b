#!/usr/bin/env bash
# Installs the programs that the lab needs and lacks, with kubectl and helm.
set -euo pipefail
tools=${XDG_CACHE_HOME:-$HOME/.cache}/tidelock/lab-tools
conda=(kubernetes-server=1.34.3 kubernetes-node=1.34.3 kubernetes-client=1.34.3 kubernetes-helm=4.2 etcd=3.4.16 coredns=1.8.4)

"$(dirname "${BASH_SOURCE[0]}")/../../../scripts/apt.sh" containerd runc containernetworking-plugins \
  iproute2 iptables nftables conntrack gcc libc6-dev jq openssl util-linux >&2

if [[ $(cat "$tools/installed" 2>/dev/null) != "${conda[*]}" ]]; then
  command -v micromamba >/dev/null || {
    echo "The lab takes Kubernetes from conda-forge: put micromamba on PATH, and try again" >&2
    exit 1
  }
  echo "Installing ${conda[*]} in $tools" >&2
  verb=create
  [[ ! -d $tools/conda-meta ]] || verb=install
  micromamba "$verb" -y -q -p "$tools" --override-channels -c conda-forge "${conda[@]}" >&2
  echo "${conda[*]}" >"$tools/installed"
fi
