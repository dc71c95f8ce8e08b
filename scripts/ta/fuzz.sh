#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

usage="usage: fuzz.sh run [SECONDS] | keep | cover
  run    fuzzes the TA's entries with libFuzzer, starting from ta/fuzz/corpus.txt and what earlier runs found
  keep   rewrites ta/fuzz/corpus.txt as the few scripts that reach all that has been reached
  cover  prints which share of ta/core's lines ta/fuzz/corpus.txt runs"
corpus=ta/fuzz/corpus.txt
work=target/fuzz

# build NAME FLAGS sets $program to the fuzzer, with FLAGS for our own crates. These are cargo-fuzz's, and need no nightly.
build() {
  cp Cargo.lock ta/fuzz/ # so that the versions are the TA's
  INSTRUMENT=$2 RUSTC_WRAPPER=$PWD/scripts/ta/instrument.sh \
    cargo build --quiet --release --manifest-path ta/fuzz/Cargo.toml --target-dir "$work/$1"
  program=$work/$1/release/tidelock-fuzz
}

build_fuzzer() {
  build guided "-C passes=sancov-module $(printf -- '-C llvm-args=-sanitizer-coverage-%s ' level=4 inline-8bit-counters pc-table)"
}

# unpack FOLDER makes a file of each line of the corpus.
unpack() {
  local line=0 script
  mkdir -p "$1"
  while read -r script; do
    line=$((line + 1))
    basenc --base16 -d <<<"${script^^}" >"$1/line-$line"
  done <"$corpus"
}

command -v c++ >/dev/null || scripts/apt.sh g++
case ${1:-} in
run)
  [[ ${2:-600} =~ ^[1-9][0-9]*$ ]] || { echo "fuzz.sh: '$2' is not a number of seconds" >&2 && exit 2; }
  build_fuzzer
  unpack "$work/kept"
  mkdir -p "$work/found"
  "$program" -max_total_time="${2:-600}" -max_len=1024 -len_control=0 -timeout=120 -print_final_stats=1 \
    -artifact_prefix="$work/" "$work/found" "$work/kept"
  ;;
keep)
  build_fuzzer
  rm -rf "$work/least"
  unpack "$work/kept"
  mkdir -p "$work/least" "$work/found"
  "$program" -set_cover_merge=1 -use_counters=0 "$work/least" "$work/found" "$work/kept"
  for script in "$work"/least/*; do basenc --base16 -w0 "$script" && echo; done | tr A-F a-f | sort >"$corpus"
  ;;
cover)
  llvm=$(rustc -vV | sed -n 's/^LLVM version: \([0-9]*\).*/\1/p')
  command -v "llvm-cov-$llvm" >/dev/null || scripts/apt.sh "llvm-$llvm"
  build counted "-C instrument-coverage"
  rm -rf "$work/kept"
  unpack "$work/kept"
  LLVM_PROFILE_FILE=$work/counts.profraw "$program" "$work"/kept/* 2>"$work/cover.log"
  "llvm-profdata-$llvm" merge -o "$work/counts.profdata" "$work/counts.profraw"
  "llvm-cov-$llvm" show "$program" -instr-profile "$work/counts.profdata" -show-instantiations=false ta/core/src >"$work/lines.txt"
  "llvm-cov-$llvm" report "$program" -instr-profile "$work/counts.profdata" -show-region-summary=false -show-branch-summary=false ta/core/src
  echo "Each line's count is in $work/lines.txt"
  ;;
*) echo "$usage" >&2 && exit 2 ;;
esac
