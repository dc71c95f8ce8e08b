#!/usr/bin/env bash
# Tests each way of signing that docs/ta.md gives, and each kind of key that build.sh must refuse.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

command -v openssl >/dev/null || "$repository/scripts/apt.sh" openssl
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

build() { "$repository/scripts/ta/build.sh" dist/ta "$@" >said 2>&1; }
said() { grep -q "$1" said || die "want '$1' of build.sh, which said: $(<said)"; }
signed_by_user() {
  local id
  for id in "$uuid" "$lua_uuid"; do
    /usr/bin/python3 "$devkit/scripts/sign_encrypt.py" verify --uuid "$id" --key public.pem --in "dist/ta/$id.ta" &>/dev/null || return
  done
}

{
  openssl genrsa -out key.pem 2048
  openssl pkey -in key.pem -out public.pem -pubout
  openssl pkey -in key.pem -out locked.pem -aes128 -passout pass:passphrase
  openssl genrsa -out short.pem 1024
  openssl genpkey -algorithm ed25519 -out curve.pem
  echo text >text.pem
} 2>/dev/null

build key.pem || die "$(<said)"
signed_by_user || die "build.sh did not sign with the user's key"
! grep PUBLIC said || die "build.sh took the user's key for the public one"
cp dist/ta/reference-values.yaml values

for refusal in "short:1024 bits" "locked:has a passphrase" "public:only a public key" "curve:only RSA" \
  "text:not a private key" "missing:No such file"; do
  ! build "${refusal%:*}.pem" || die "build.sh signed with the ${refusal%:*} key"
  said "${refusal#*:}"
  [[ ! -e dist/ta/$uuid.ta && ! -e dist/ta/$lua_uuid.ta ]] || die "a build that failed left an older TA"
done

build || die "$(<said)"
said "WHICH IS PUBLIC"
! signed_by_user || die "the default key passes for the user's"
diff values dist/ta/reference-values.yaml || die "the reference values depend on the signer"

# shellcheck disable=SC2016
offline=$(sed -n '/^### Signing offline/,/^```$/p' "$repository/docs/ta.md" | sed '1,/^```sh$/d; $d')
TA_DEV_KIT_DIR=$devkit bash -euo pipefail -c "$offline" >/dev/null
signed_by_user || die "the commands in docs/ta.md did not sign with the user's key"
echo "Signing works, also offline, and six wrong keys are refused"
