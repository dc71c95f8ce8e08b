#!/usr/bin/env bash
# usage: build.sh FOLDER [KEY]
# Builds both TAs, and writes to FOLDER each one's ELF file and UUID.ta, signed with KEY, and the reference values. See docs/ta.md.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

(($# == 1 || $# == 2)) || die "usage: build.sh FOLDER [KEY]"
folder=$1
key=${2:-$devkit/keys/default_ta.pem}
# Debian's own Python is the one that sees python3-cryptography.
python=/usr/bin/python3

# A build that fails must not leave an older TA, perhaps under another key, to be shipped in its place.
mkdir -p "$folder"
rm -f "$folder"/{"$uuid","$lua_uuid"}.{ta,stripped.elf} "$folder/reference-values.yaml"
"$repository/scripts/ta/setup.sh"
warning=$("$python" "$repository/scripts/ta/check-key.py" "$key" 2>&1) || die "$warning"

builds=() measurements=()
# build UUID SUFFIX builds and signs one TA, and adds its reference values to those.
build() {
  local uuid=$1 elf=$folder/$1.stripped.elf
  messages=$(cross_cargo "$ta_flags" build --quiet --release --package "tidelock-optee$2" --message-format json-render-diagnostics)
  aarch64-linux-gnu-objcopy --strip-unneeded --remove-section .comment "$linked_ta$2" "$elf"

  # Anything left for a dynamic linker would fail only when the TA is loaded.
  imports=$(aarch64-linux-gnu-readelf -W --dynamic --dyn-syms "$elf" | awk '/\(NEEDED\)/ || ($7 == "UND" && $8)')
  [[ -z $imports ]] || die "the TA needs code that OP-TEE cannot supply:"$'\n'"$imports"
  for function in memmove memset memcmp; do
    calls=$(aarch64-linux-gnu-objdump --disassemble="$function" "$linked_ta$2" | grep -E '\sbl?\s.*<(mem(cpy|move|set|cmp)|bcmp)>' || true)
    [[ -z $calls ]] || die "this compiler made the TA's $function call itself, so build with another Rust:"$'\n'"$calls"
  done
  paths=$(aarch64-linux-gnu-strings "$elf" | grep -F -e "$repository/" -e /registry/src/ -e /lib/rustlib/ || true)
  [[ -z $paths ]] || die "the TA names folders of this machine, so nobody could reproduce it:"$'\n'"$paths"

  "$python" "$devkit/scripts/sign_encrypt.py" sign-enc --uuid "$uuid" --key "$key" --in "$elf" --out "$folder/$uuid.ta" >/dev/null
  echo "Wrote $folder/$uuid.ta, $(stat -c %s "$folder/$uuid.ta") bytes" >&2

  # ta/core/build.rs left the digest where the core includes it from.
  generated=$(sed -n "s|.*\"out_dir\":\"\([^\"]*/$rust_target/[^\"]*/tidelock-core-[^\"]*\)\".*|\1|p" <<<"$messages")
  builds+=("$(od -An -v -tx1 "$generated/build" | tr -d ' \n')")
  measurement=$(env -u GOOS -u GOARCH go run -C "$repository" ./scripts/ta/measure "$(realpath "$folder/$uuid.ta")")
  measurements+=("$measurement")
}
build "$uuid" ""
build "$lua_uuid" -lua

digest() { sha256sum <"$folder/$1.stripped.elf" | cut -d' ' -f1; }
tee "$folder/reference-values.yaml" <<END
# For an AttestationPolicy. The first of each is the small TA's, whose ELF file's SHA-256 is $(digest "$uuid").
# The second is that of the large TA, with Lua, whose ELF file's SHA-256 is $(digest "$lua_uuid").
spec:
  builds: ["${builds[0]}", "${builds[1]}"]
  measurements: ["${measurements[0]}", "${measurements[1]}"]
END
[[ -z $warning ]] || echo "$warning" >&2
