"""Where a broker is, and how to log in to it."""

import os
import re
import ssl
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

# Whether each has TLS. Other MQTT clients call the first two by the other names.
_SCHEMES = {"mqtt": False, "mqtts": True, "tcp": False, "ssl": True, "tls": True}


@dataclass(frozen=True)
class Broker:
    """An MQTT broker. Its files are read again for each connection, so they can be rotated."""

    url: str
    """Such as mqtt://broker or mqtts://broker:8883."""
    _: KW_ONLY
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    password_file: str | os.PathLike[str] | None = None
    ca_file: str | os.PathLike[str] | None = None
    """Roots for the broker's certificate. By default they are the system's."""
    cert_file: str | os.PathLike[str] | None = None
    """A certificate to show to the broker, whose private key is in key_file."""
    key_file: str | os.PathLike[str] | None = None
    version: Literal["5", "3.1.1"] | None = None
    """The only version of MQTT to try. By default it is 5, and 3.1.1 if the broker refuses that."""

    def __post_init__(self) -> None:
        *_, secure = address(self)
        if self.version not in (None, "5", "3.1.1"):
            raise ValueError(f'the version of MQTT must be "5" or "3.1.1", and not {self.version!r}')
        if self.password and self.password_file:
            raise ValueError("give password or password_file, and not both")
        if (self.password or self.password_file) and not self.username:
            raise ValueError("a password needs a username")
        if bool(self.cert_file) != bool(self.key_file):
            raise ValueError("cert_file and key_file go together")
        if (self.ca_file or self.cert_file) and not secure:
            raise ValueError("ca_file and cert_file need a URL that starts with mqtts://")
        # A wrong file is an error now, and not an outage later.
        password(self)
        tls(self)


def address(broker: Broker) -> tuple[str, int, bool]:
    """Return the host, the port, and whether it has TLS. No error quotes the URL, which may hold a secret."""
    if "@" in broker.url:
        raise ValueError("the broker's URL holds a login; give that as Broker(url, username=, password=)")
    malformed = ValueError("the broker must be a URL such as mqtt://broker or mqtts://broker:8883")
    try:
        url = urlsplit(broker.url)
        secure, host, port = _SCHEMES[url.scheme], url.hostname or "", url.port
    except (KeyError, ValueError):
        raise malformed from None
    if port == 0 or not re.fullmatch(r"[a-z0-9_:][a-z0-9_.:-]{0,252}", host):
        raise malformed
    if url.path not in ("", "/") or url.query or url.fragment:
        raise ValueError("the broker's URL names only the broker, and the topic is an argument of its own")
    return host, port or (8883 if secure else 1883), secure


def password(broker: Broker) -> str | None:
    if not broker.password_file:
        return broker.password
    lines = Path(broker.password_file).read_text("utf-8-sig").rstrip("\n").split("\n")
    if len(lines) != 1 or not lines[0]:
        raise ValueError(f"password_file: {broker.password_file} must hold one line")
    return lines[0]


def tls(broker: Broker) -> ssl.SSLContext | None:
    if not address(broker)[2]:
        return None
    try:
        context = ssl.create_default_context(cafile=broker.ca_file)
    except OSError as error:
        raise ValueError(f"ca_file: reading {broker.ca_file} as PEM: {error}") from error
    if broker.cert_file:
        try:
            # With no password, OpenSSL would ask the terminal for that of an encrypted key.
            context.load_cert_chain(broker.cert_file, broker.key_file, password="")
        except OSError as error:
            raise ValueError(f"reading {broker.cert_file} and {broker.key_file} as PEM: {error}") from error
    return context
