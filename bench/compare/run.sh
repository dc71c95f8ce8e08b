#!/usr/bin/env bash
# usage: run.sh [FLAG]...
# Installs what the comparison needs, and runs it. `make bench` builds the programs first.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

if [[ ! -d ../shared/rigs/peers ]]; then
  echo "The comparison needs the peers' programs and the data in ../shared, beside the repository, and they are not there." >&2
  echo "They are not ours to ship. bin/tidelock bench and target/bench/unprotected run without them." >&2
  exit 2
fi

pins=bench/compare/requirements.txt
python3 -c 'import ensurepip' 2>/dev/null || scripts/apt.sh python3-venv
python3 -c 'import sys; sys.exit(sys.version_info < (3, 11) and "The comparison needs python3 to be 3.11 or later")'
version=$({ python3 -c 'import sys; print(sys.version, sys.base_prefix)' && cat "$pins"; } | sha256sum | cut -c1-12)
tools=${XDG_CACHE_HOME:-$HOME/.cache}/tidelock/bench-$version
if [[ ! -e $tools/ready ]]; then
  echo "Installing DuckDB and Matplotlib in $tools" >&2
  python3 -m venv "$tools"
  "$tools/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps --only-binary :all: --requirement "$pins"
  touch "$tools/ready"
fi

if ! command -v javac >/dev/null || ! command -v mvn >/dev/null; then
  if command -v micromamba >/dev/null; then
    java=${XDG_CACHE_HOME:-$HOME/.cache}/tidelock/java-17
    [[ -x $java/bin/mvn ]] || micromamba create -qy -p "$java" --override-channels -c conda-forge openjdk=17 maven >&2
    export JAVA_HOME=$java/lib/jvm PATH=$java/bin:$PATH
  else
    scripts/apt.sh default-jdk-headless maven
  fi
fi

exec "$tools/bin/python" -B bench/compare/main.py "$@"
