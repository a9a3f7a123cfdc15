"""The stomp.py end of the STOMP tests: peer.py SCENARIO ADDRESSES QUEUE..."""

import json
import queue
import sys
import time

import stomp

TEXT = "Grüße, 世界 \0 😀"
BYTES = bytes([0, 1, 0xFF, 0x7F, 0x80])
ENTRIES = {"größe": TEXT, "count": 3}
VALUES = [TEXT, 3]
OBJECT = b"\xac\xed\x00\x05\x74\x00\x06object"
HEADERS = {
    "correlation-id": "für 世界",
    "type": "Prüfung",
    "reply-to": "/topic/replies",
    "priority": "7",
    "größe": "a:b\\d\nzwölf 😀",
    "amount": "12",
    "bool": "true",
    "byte": "-128",
    "short": "-32768",
    "long": "-9223372036854775808",
    "float": "0.5",
    "double": "-2.25",
    "property-types": "amount=int,bool=boolean,byte=byte,double=double,float=float,long=long,short=short",
}
# Names that Java cannot set, and one that only looks like an escaped name.
ODD_HEADERS = {"content-type": "text/plain", "in": "keyword", "2fa": "1", "a.b c": "2", "😀": "3", "content_$2D_type": "4", "a$b": "5"}
ODD_HEADERS |= {f"{chr(c)}-{chr(c)}": "6" for c in range(0xA1, 0x100)}


class Peer(stomp.ConnectionListener):
    def __init__(self, addresses: list[tuple[str, int]]):
        self.inbox: queue.Queue[stomp.utils.Frame | None] = queue.Queue()
        self.conn = stomp.Connection12(addresses, heartbeats=(10000, 10000), auto_decode=False)
        self.conn.set_listener("peer", self)
        self.conn.connect("guest", "guest", wait=True)

    def on_message(self, frame):
        self.inbox.put(frame)

    def on_error(self, frame):
        print(frame.headers["message"], file=sys.stderr)

    def on_disconnected(self):
        self.inbox.put(None)

    def receive(self) -> stomp.utils.Frame:
        frame = self.inbox.get()
        if frame is None:
            raise ConnectionError("the connection was closed")
        return frame


def equal(got, want, what: str):
    if got != want:
        raise AssertionError(f"{what}: got {got!r}, want {want!r}")


def send(addresses, destination: str):
    conn = Peer(addresses).conn
    conn.send(destination, TEXT, content_type="text/plain", headers=HEADERS)
    conn.send(destination, BYTES, headers=HEADERS)
    for kind, body in [("map", json.dumps(ENTRIES)), ("stream", json.dumps(VALUES)), ("object", OBJECT), ("none", b"")]:
        conn.send(destination, body, headers={**HEADERS, "amq-msg-type": kind})
    conn.disconnect(receipt="done")


def expect(addresses, destination: str):
    peer = Peer(addresses)
    peer.conn.subscribe(destination, id="samples", ack="client")
    for kind, decode, body in [
        ("text", bytes.decode, TEXT),
        ("bytes", bytes, BYTES),
        ("map", json.loads, ENTRIES),
        ("stream", json.loads, VALUES),
        ("object", bytes, OBJECT),
        ("none", bytes, b""),
    ]:
        frame = peer.receive()
        frame.headers["property-types"] = ",".join(sorted(frame.headers["property-types"].split(",")))
        for name, value in {**HEADERS, "amq-msg-type": kind, "destination": destination}.items():
            equal(frame.headers.get(name), value, name)
        equal(decode(frame.body), body, kind)
    peer.conn.ack(frame.headers["ack"])
    peer.conn.disconnect(receipt="done")


def ask(addresses, *destinations: str):
    peer = Peer(addresses)
    peer.conn.subscribe("/temp-queue/answers", id="answers")
    for destination in destinations:
        headers = {"reply-to": "/temp-queue/answers", "correlation-id": destination}
        peer.conn.send(destination, "question", content_type="text/plain", headers=headers)
        reply = peer.receive()
        equal((reply.body, reply.headers.get("correlation-id")), (b"answer to question", destination), "the reply")
    peer.conn.disconnect(receipt="done")


def answer(addresses, destination: str):
    peer = Peer(addresses)
    peer.conn.subscribe(destination, id="questions")
    while True:
        question = peer.receive()
        headers = {"correlation-id": question.headers.get("correlation-id", question.headers["message-id"])}
        peer.conn.send(question.headers["reply-to"], b"answer to " + question.body, content_type="text/plain", headers=headers)


def ask_unsubscribed(addresses, destination: str):
    """Asks as on RabbitMQ, and then subscribes after all, as it may on ActiveMQ."""
    peer = Peer(addresses)
    peer.conn.send(destination, "question", content_type="text/plain", headers={"reply-to": "/temp-queue/answers"})
    equal(peer.receive().headers["subscription"], "/temp-queue/answers", "the reply's subscription")
    peer.conn.subscribe("/temp-queue/answers", id="late")
    again = peer.receive()
    equal((again.headers["subscription"], again.body), ("late", b"answer to question"), "the reply")
    peer.conn.disconnect(receipt="done")


def send_odd(addresses, destination: str):
    conn = Peer(addresses).conn
    conn.send(destination, "to browse", headers={**ODD_HEADERS, "content-type": "text/html"})
    conn.send(destination, "to copy", headers=ODD_HEADERS)
    conn.disconnect(receipt="done")


def expect_odd(addresses, destination: str):
    peer = Peer(addresses)
    peer.conn.subscribe(destination, id="copies", headers={"selector": "`set-in-java` = 'yes'"})
    frame = peer.receive()
    for name, value in ODD_HEADERS.items():
        equal(frame.headers.get(name), value, name)
    peer.conn.disconnect(receipt="done")


def dialects(addresses, destination: str):
    """Uses RabbitMQ's durable subscription, Artemis's duplicate ID, and OpenMQ's lifetime and transacted subscription."""
    topic, durable = destination.replace("/queue/", "/topic/"), {"durable": "true", "auto-delete": "false"}
    peer = Peer(addresses)
    peer.conn.unsubscribe(id="never seen")
    peer.conn.subscribe(topic, id="kept", headers=durable)
    peer.conn.unsubscribe(id="kept")
    for key in "aab":
        peer.conn.send(topic, key, headers={"_AMQ_DUPL_ID": key, "expires": "90000"})

    transaction = peer.conn.begin()
    peer.conn.subscribe(topic, id="kept", headers={**durable, "transaction": transaction})
    equal([peer.receive().body for _ in "ab"], [b"a", b"b"], "what was kept")
    peer.conn.abort(transaction)
    transaction = peer.conn.begin()
    again = [peer.receive() for _ in "ab"]
    equal([(m.body, m.headers["redelivered"]) for m in again], [(b"a", "true"), (b"b", "true")], "what came again")
    peer.conn.ack(again[-1].headers["ack"])
    peer.conn.commit(transaction)

    peer.conn.unsubscribe(id="kept")
    peer.conn.send(topic, "c")
    peer.conn.subscribe(topic, id="kept", headers=durable)
    equal(peer.receive().body, b"c", "what follows the commit")
    peer.conn.disconnect(receipt="done")


def relay(addresses, source: str, target: str):
    """Moves each message in a transaction, for ever. stomp.py picks the first address that answers."""
    while True:
        try:
            peer = Peer(addresses)
            print("%s:%d" % peer.conn.transport.current_host_and_port, flush=True)
            peer.conn.subscribe(source, id="source", ack="client-individual", headers={"prefetch-count": "10"})
            while True:
                frame = peer.receive()
                transaction = peer.conn.begin()
                peer.conn.send(target, frame.body, transaction=transaction)
                peer.conn.ack(frame.headers["ack"], transaction=transaction)
                peer.conn.commit(transaction)
        except (OSError, stomp.exception.StompException):
            time.sleep(0.05)


if __name__ == "__main__":
    scenario, address_list, *destinations = sys.argv[1:]
    pairs = [(host, int(port)) for host, port in (address.split(":") for address in address_list.split(","))]
    scenarios = {f.__name__: f for f in (send, expect, ask, answer, ask_unsubscribed, send_odd, expect_odd, dialects, relay)}
    scenarios[scenario](pairs, *destinations)
