"""Tidelock's Python SDK.

A Sender seals rows for an attested TA, and a Reader opens results and checks their verdicts.
Both run on trusted machines, and trust only the fleet key. tidelock.relay has the clients of a StreamRelay.
"""

from ._errors import (
    FormatError,
    MissedVerdictsError,
    RefusedError,
    ResultError,
    ResultOverflowError,
    RowError,
    ScriptError,
    StateError,
    TidelockError,
    TrustError,
    UnconfirmedError,
    UnreachableError,
)
from ._keys import PrivateKey, PublicKey
from ._plan import Certificate, Field, Source
from ._reader import Reader
from ._result import Column, Finding, Result, RowCounts, State, Value, Window
from ._sender import Sender

__all__ = [
    "Certificate",
    "Column",
    "Field",
    "Finding",
    "FormatError",
    "MissedVerdictsError",
    "PrivateKey",
    "PublicKey",
    "Reader",
    "RefusedError",
    "Result",
    "ResultError",
    "ResultOverflowError",
    "RowCounts",
    "RowError",
    "ScriptError",
    "Sender",
    "Source",
    "State",
    "StateError",
    "TidelockError",
    "TrustError",
    "UnconfirmedError",
    "UnreachableError",
    "Value",
    "Window",
]
