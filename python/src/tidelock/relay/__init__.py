"""End-to-end encrypted MQTT, through a StreamRelay. See docs/relay.md.

A Publisher seals messages to an attested TA, and a Subscriber opens what that has sealed for it.
Both run on trusted machines, and expect anything of the broker and the node.
"""

try:
    from paho.mqtt import enums as _  # noqa: F401 - paho 1 lacks it too
except ImportError as error:
    raise ImportError('tidelock.relay needs paho-mqtt 2: install tidelock with the extra "relay"') from error

from ._broker import Broker
from ._publisher import Publisher
from ._reports import Delivery, Trouble, TroubleKind
from ._subscriber import Subscriber

__all__ = ["Broker", "Delivery", "Publisher", "Subscriber", "Trouble", "TroubleKind"]
