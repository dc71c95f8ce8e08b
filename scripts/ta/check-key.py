"""usage: check-key.py KEY

Says why a file cannot sign a TA, where OP-TEE's script would give a traceback or a TA that no board loads.
Warns of a key that everybody has.
"""

import hashlib
import sys

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

LEAST_BITS = 2048
MAKE_ONE = "make one with: openssl genrsa -out key.pem 3072"
OFFLINE = "sign offline, as docs/ta.md says"
# The SHA-256 of the public half of keys/default.pem in OP-TEE's sources.
DEFAULT_KEY = "3a21983aeeda3a503f4d3de2ff6fedbaa8b4389ab6ef7261cbdb1de85434fcc3"
WARNING = """
************************************************************************
* This TA is signed with OP-TEE's default key, WHICH IS PUBLIC.        *
* On firmware that loads it, anybody's TA can take its place and its   *
* secrets. Use it only for development. For a real board, put your own *
* key in the firmware and run: make ta-optee TA_KEY=key.pem            *
************************************************************************
"""


def refuse(why):
    sys.exit(f"signing the TA with {sys.argv[1]}: {why}")


def load(path):
    try:
        with open(path, "rb") as file:
            pem = file.read(1 << 20)
        return serialization.load_pem_private_key(pem, password=None)
    except OSError as error:
        refuse(f"{error.strerror}; set TA_KEY to an RSA private key in PEM")
    except TypeError:
        refuse(f"it has a passphrase, which OP-TEE's script cannot ask for; {OFFLINE}")
    except (ValueError, UnsupportedAlgorithm):
        if b"PUBLIC KEY-----" in pem or b"CERTIFICATE-----" in pem:
            refuse(f"it holds only a public key; give the private one, or {OFFLINE}")
        refuse(f"it is not a private key in PEM; {MAKE_ONE}")


key = load(sys.argv[1])
if not isinstance(key, rsa.RSAPrivateKey):
    refuse(f"OP-TEE takes only RSA keys; {MAKE_ONE}")
if key.key_size < LEAST_BITS:
    refuse(f"it has {key.key_size} bits, and OP-TEE takes no fewer than {LEAST_BITS}; {MAKE_ONE}")
public = key.public_key().public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
if hashlib.sha256(public).hexdigest() == DEFAULT_KEY:
    print(WARNING, file=sys.stderr)
