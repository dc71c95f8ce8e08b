#!/usr/bin/env bash
# usage: python.sh lint | python.sh test-compare | python.sh install FOLDER
# Lints the Python code; tests that of `make bench`; or builds the SDK's wheel, and installs it with pytest in a new virtual environment.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
pins=$root/python/requirements-dev.txt
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_QUIET=1

python3 -c 'import ensurepip' 2>/dev/null || "$root/scripts/apt.sh" python3-venv
python3 -c 'import sys; sys.exit(sys.version_info < (3, 11) and "The Python SDK needs python3 to be 3.11 or later")'
version=$({ python3 -c 'import sys; print(sys.version, sys.base_prefix)' && cat "$pins"; } | sha256sum | cut -c1-12)
tools=${XDG_CACHE_HOME:-$HOME/.cache}/tidelock/python-$version
pip() { "$tools/bin/python" -m pip "$@"; }

mkdir -p "$tools"
exec 9>"$tools/lock"
flock 9
if [[ ! -e $tools/ready ]]; then
  echo "Installing Python's tools in $tools" >&2
  python3 -m venv "$tools"
  pip download --no-deps --only-binary :all: --dest "$tools/wheels" --requirement "$pins"
  pip install --no-deps --no-compile --no-index "$tools"/wheels/*.whl
  touch "$tools/ready"
fi
flock --unlock 9

case ${1-} in
lint)
  cd "$root/python"
  "$tools/bin/ruff" check --no-cache --config pyproject.toml . ../e2e/python ../bench/compare
  "$tools/bin/ruff" format --no-cache --config pyproject.toml --check . ../e2e/python ../bench/compare
  "$tools/bin/mypy" --cache-dir "$tools/mypy" --no-error-summary
  "$tools/bin/mypy" --cache-dir "$tools/mypy-compare" --no-error-summary --disable-error-code import-not-found ../bench/compare
  ;;
test-compare)
  "$tools/bin/python" -B -m pytest --quiet -p no:cacheprovider "$root/bench/compare"
  ;;
install)
  folder=${2:?name a folder for the environment}
  "$tools/bin/python" -m venv --without-pip "$folder"
  "$tools/bin/python" -m flit_core.wheel --outdir "$folder" "$root/python" >/dev/null
  wheel=("$folder"/tidelock-*.whl)
  pip --python "$folder/bin/python" install --no-compile --no-index --find-links "$tools/wheels" --constraint "$pins" "${wheel[0]}[arrow,relay]" pytest
  ;;
*)
  sed -n 's/^# usage/usage/p' "$root/scripts/python.sh" >&2
  exit 2
  ;;
esac
