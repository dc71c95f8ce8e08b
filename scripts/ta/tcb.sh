#!/usr/bin/env bash
# Prints what the OP-TEE TAs are made of, and fails if one has outgrown its aims. See docs/ta.md.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"
cd "$repository"

most_lines=5000
most_bytes=400000
most_large_bytes=750000

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
scripts/ta/build.sh "$folder" >"$folder/said" 2>&1 || die "$(<"$folder/said")"

# lines_without CONDITION FOLDER... prints FILE:LINE for each line that is not blank, a comment or under that cfg.
# It relies on rustfmt's indentation.
# shellcheck disable=SC2016
lines_without() {
  find "${@:2}" -name '*.rs' ! -name tests.rs ! -name avx2.rs -print0 | sort -z | xargs -0 awk -v left_out="^ *#.cfg.($1).]$" '
    /^ *(\/\/.*)?$/ { next }
    closing { if ($0 == closing) closing = ""; next }
    $0 ~ left_out { skipping = 1; next }
    skipping { if (/{$/) { closing = $0; sub(/[^ ].*/, "}", closing) } skipping = !/[{;,]$/; next }
    { print FILENAME ":" $0 }'
}
code() { lines_without 'test|feature = "lua"' ta/core/src ta/optee/src | grep -v '^ta/core/src/eval/script.rs:'; }
lines=$(code | wc -l)
echo "Own lines, without tests, comments and blanks: $lines (aim: $most_lines)"
code | cut -d/ -f1,2 | uniq -c

unsafe() { code | sed 's|//.*||' | grep -E "$1" || true; }
blocks='\bunsafe \{' others='\bunsafe (fn|impl|trait|extern)|\bunsafe\('
echo
echo "Unsafe blocks: $(unsafe "$blocks" | wc -l), and $(unsafe "$others" | wc -l) unsafe declarations"
unsafe "$blocks|$others" | cut -d: -f1 | uniq -c

crates=$(cargo tree --locked --package tidelock-optee --target "$rust_target" --edges normal,no-proc-macro --prefix none |
  awk '!/^tidelock-/ { print $1 "@" substr($2, 2) }' | sort -u)
echo
echo "Dependencies: $(wc -l <<<"$crates") crates, core and alloc of $(rustc -V | cut -d' ' -f1,2), and OP-TEE's libutee and libutils"
paste -sd' ' <<<"$crates" | fold -sw 110 | sed 's/^/      /; s/ $//'

# Link-time optimisation moves code into its callers, and most cryptography ends up in the core's keys.rs.
bytes=$(stat -c %s "$folder/$uuid.ta")
echo
echo "Signed file: $bytes bytes (aim: $most_bytes), by the names of its symbols"
aarch64-linux-gnu-nm --demangle --size-sort --print-size --radix=d "$linked_ta" | awk -v bytes="$bytes" '
  $3 ~ /[bB]/ || seen[$1]++ { next }
  { part = "system" }
  /::/ { part = "rust" }
  /tidelock_|TA_.*EntryPoint/ { part = "own" }
  /tidelock_core::keys|Platform::(seal|open)/ ||
  /[ <&](aead|aes|aes_gcm|block_buffer|cipher|const_oid|crypto_bigint|ctr|ctutils|der|digest|ecdsa|elliptic_curve|ghash|hkdf|hmac|hpke|p256|polyval|primefield|primeorder|rfc6979|sec1|sha2|signature|subtle|universal_hash|wnaf)::/ { part = "crypto" }
  { size[part] += $2; named += $2 }
  END {
    printf "%7d own code, without cryptography\n%7d cryptography\n", size["own"], size["crypto"]
    printf "%7d other Rust\n%7d libutee, libutils and the compiler\047s helpers\n", size["rust"], size["system"]
    printf "%7d unnamed constants, relocations, padding and headers\n", bytes - named
    printf "Without cryptography: %d bytes\n", bytes - size["crypto"]
  }'

large_bytes=$(stat -c %s "$folder/$lua_uuid.ta")
rust=$(($(lines_without test ta/core/src ta/optee/src ta/lua/src | wc -l) - lines))
c=$(cat ta/lua/c/* | gcc -fpreprocessed -dD -E -P -w -x c - | grep -c '[^ ]')
echo
echo "The large TA adds Lua 5.4, $rust lines of Rust and $c of C. Its signed file: $large_bytes bytes (aim: $most_large_bytes)"

((large_bytes <= most_large_bytes)) || die "the large TA has $large_bytes bytes, and may have $most_large_bytes"
((lines <= most_lines)) || die "the TA has $lines lines of its own, and may have $most_lines"
((bytes <= most_bytes)) || die "the TA has $bytes bytes, and may have $most_bytes"
