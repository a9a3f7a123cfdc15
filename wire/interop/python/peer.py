"""The stomp.py end of the STOMP tests: peer.py SCENARIO ADDRESSES QUEUE..."""

import json
import queue
import sys
import time

import stomp

TEXT = "Grüße, 世界 \0 😀"
BYTES = bytes([0, 1, 0xFF, 0x7F, 0x80])
ENTRIES = {"größe": TEXT, "count": 3}
HEADERS = {
    "correlation-id": "für 世界",
    "type": "Prüfung",
    "reply-to": "/topic/replies",
    "priority": "7",
    "größe": "a:b\\d\nzwölf 😀",
    "amount": "12",
    "property-types": "amount=int",
}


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
    conn.send(destination, json.dumps(ENTRIES), headers={**HEADERS, "amq-msg-type": "map"})
    conn.disconnect(receipt="done")


def expect(addresses, destination: str):
    peer = Peer(addresses)
    peer.conn.subscribe(destination, id="samples", ack="client")
    for kind, decode, body in [("text", bytes.decode, TEXT), ("bytes", bytes, BYTES), ("map", json.loads, ENTRIES)]:
        frame = peer.receive()
        for name, value in {**HEADERS, "amq-msg-type": kind, "destination": destination}.items():
            equal(frame.headers.get(name), value, name)
        equal(decode(frame.body), body, kind)
    peer.conn.ack(frame.headers["ack"])
    peer.conn.disconnect(receipt="done")


def ask(addresses, destination: str):
    peer = Peer(addresses)
    peer.conn.subscribe("/temp-queue/answers", id="answers")
    peer.conn.send(destination, "question", content_type="text/plain", headers={"reply-to": "/temp-queue/answers"})
    equal(peer.receive().body, b"answer to question", "the reply")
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
    {"send": send, "expect": expect, "ask": ask, "relay": relay}[scenario](pairs, *destinations)
