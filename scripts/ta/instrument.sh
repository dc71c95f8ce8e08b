#!/usr/bin/env bash
# Cargo runs rustc through this for fuzz.sh. Only our own crates get the flags in INSTRUMENT: in the ciphers they would only cost time.
[[ ${CARGO_PKG_NAME:-} == tidelock-* && ${CARGO_CRATE_NAME:-} != build_script_build ]] || exec "$@"
# shellcheck disable=SC2086
exec "$@" $INSTRUMENT
