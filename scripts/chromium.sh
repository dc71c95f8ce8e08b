#!/usr/bin/env bash
# Installs the browser that the page's tests drive, unless CHROMIUM or PATH has one.
set -euo pipefail

command -v "${CHROMIUM:-chromium}" >/dev/null || "$(dirname "${BASH_SOURCE[0]}")/apt.sh" chromium
