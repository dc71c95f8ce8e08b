"""usage: relay.py publish|subscribe URL VERSION CLIENT QOS [STATE]

A publisher takes lines of a topic and a payload. A subscriber prints what it gets, up to the topic ward/end.
"""

import sys

import tidelock
from tidelock import relay

role, url, version, client, qos, *state = sys.argv[1:]
login = {"username": "ward", "password_file": "password", "ca_file": "ca.crt"}
login |= {"cert_file": "tls.crt", "key_file": "tls.key"}
broker = relay.Broker(url, version=version, **login if url.startswith("mqtts") else {})
keys = {"key": tidelock.PrivateKey.load(f"{client}.key"), "fleet": tidelock.PublicKey.load("fleet.pub")}


def publish():
    with relay.Publisher(broker, "default/ward", **keys) as publisher:
        for line in sys.stdin:
            if not line.strip():
                return
            topic, payload = line.split()
            publisher.publish(topic, payload, qos=int(qos))
            print("sent", payload[:8])


def report(trouble):
    print(trouble.kind, trouble.topic, trouble.first)


def subscribe():
    options = {"qos": int(qos), "state_file": state[0] if state else None, "on_trouble": report}
    with relay.Subscriber(broker, "default/ward", "ward/#", **keys, **options) as subscriber:
        print("subscribed")
        for m in subscriber:
            if m.topic == "ward/end":
                return
            print(m.publisher, m.topic, m.number, m.payload.decode())


try:
    publish() if role == "publish" else subscribe()
except tidelock.TidelockError as error:
    sys.exit(f"{type(error).__name__}: {error}")
