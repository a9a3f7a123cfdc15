"""The python-qpid-proton end of the AMQP tests: amqp.py SCENARIO ADDRESSES QUEUE..."""

import sys
import time
import uuid

from proton import Delivery, Message, symbol
from proton.handlers import MessagingHandler, TransactionHandler
from proton.reactor import Container, Copy, DurableSubscription, ReceiverOption, Selector
from proton.utils import BlockingConnection, LinkDetached


def connect(url: str, container_id: str | None = None) -> BlockingConnection:
    container = Container()
    container.container_id = container_id or container.container_id
    return BlockingConnection(url, timeout=60, container=container)


def equal(got, want):
    if got != want:
        raise AssertionError(f"got {got!r}, want {want!r}")


def take(receiver) -> Message:
    message = receiver.receive()
    receiver.accept()
    return message


def send(conn: BlockingConnection, address: str, *messages: Message):
    sender = conn.create_sender(address)
    for message in messages:
        sender.send(message)
    sender.close()


def queues(urls):
    """Browses, selects, releases and consumes, with values that JMS does not have."""
    body = {"nested": [1, 2.5, None, {"id": uuid.UUID(int=7)}], "large": "x" * 200_000}
    send(connect(urls[0]), "proton.queue", *(Message(body, id=n, properties={"n": n}) for n in range(3)))
    conn = connect(urls[1])
    browser = conn.create_receiver("proton.queue", name="browser", options=Copy())
    equal([browser.receive().id for _ in range(3)], [0, 1, 2])
    equal(take(conn.create_receiver("proton.queue", name="selector", options=Selector("n = 1"))).id, 1)
    receiver = conn.create_receiver("proton.queue")
    equal(receiver.receive().body, body)
    receiver.release(delivered=False)
    equal(sorted((m.id, m.delivery_count) for m in (take(receiver), take(receiver))), [(0, 0), (2, 0)])


class Shared(ReceiverOption):
    def apply(self, link):
        link.source.capabilities.put_object(symbol("shared"))


def topics(urls):
    topic, publisher = "topic://proton.topic", connect(urls[0])
    away = connect(urls[1], "proton")
    away.create_receiver(topic, name="kept", options=DurableSubscription())
    away.close()
    conn = connect(urls[2], "proton")
    plain = conn.create_receiver(topic)
    first, second = (conn.create_receiver(topic, name=f"group|{n}", credit=0, options=Shared()) for n in "12")
    send(publisher, topic, Message("a"), Message("b"))
    equal([take(plain).body, take(plain).body], ["a", "b"])
    equal([take(first).body, take(second).body], ["a", "b"])
    kept = conn.create_receiver(topic, name="kept", options=DurableSubscription())
    equal([take(kept).body, take(kept).body], ["a", "b"])


def delay(urls):
    conn, due = connect(urls[0]), int(time.time() * 1000) + 300
    delayed = [Message(at, annotations={symbol("x-opt-delivery-time"): at}) for at in (due + 3_600_000, due)]
    send(conn, "proton.delay", *delayed)
    equal(take(conn.create_receiver("proton.delay")).body, due)
    equal(time.time() * 1000 >= due, True)


class Mover(MessagingHandler, TransactionHandler):
    """Moves a message in a transaction that it aborts, and then in one that it commits."""

    def __init__(self, url: str):
        super().__init__(prefetch=0, auto_accept=False)
        self.url, self.attempt = url, 0

    def on_start(self, event):
        self.container, self.conn = event.container, event.container.connect(self.url)
        self.receiver = self.container.create_receiver(self.conn, "proton.source")
        self.sender = self.container.create_sender(self.conn, "proton.target")
        self.container.declare_transaction(self.conn, handler=self)

    def on_transaction_declared(self, event):
        self.transaction = event.transaction
        self.receiver.flow(1)

    def on_message(self, event):
        self.attempt += 1
        self.transaction.send(self.sender, Message(self.attempt))
        self.transaction.accept(event.delivery)
        if self.attempt == 1:
            self.transaction.abort()
        else:
            self.transaction.commit()

    def on_transaction_aborted(self, event):
        self.container.declare_transaction(self.conn, handler=self)

    def on_transaction_committed(self, event):
        self.conn.close()


def transactions(urls):
    conn = connect(urls[0])
    send(conn, "proton.source", Message("to move"))
    Container(Mover(urls[1])).run()
    equal(take(conn.create_receiver("proton.target")).body, 2)
    send(conn, "proton.source", Message("marker"))
    equal(take(conn.create_receiver("proton.source")).body, "marker")


def refusals(urls):
    conn = connect(urls[0])
    try:
        conn.create_receiver("proton.refusals", options=Selector("n >"))
        raise AssertionError("a bad selector was accepted")
    except LinkDetached as refusal:
        equal(refusal.condition, "amqp:invalid-field")
    sender = conn.create_sender("small")
    sender.send(Message("fits"))
    delivery = sender.send(Message("too many"), error_states=[])
    equal((delivery.remote_state, delivery.remote.condition.name), (Delivery.REJECTED, "amqp:resource-limit-exceeded"))
    equal(take(conn.create_receiver("small", name="emptier")).body, "fits")
    conn.close()


def ask(urls, *addresses: str):
    conn = connect(urls[0])
    answers = conn.create_receiver(None, dynamic=True)
    for address in addresses:
        for field in ("id", "correlation_id"):
            key = uuid.uuid4()
            send(conn, address, Message("question", reply_to=answers.remote_source.address, **{field: key}))
            reply = take(answers)
            equal((address, reply.body, reply.correlation_id), (address, "answer to question", key))


def answer(urls, address: str):
    conn = connect(urls[0])
    questions, relay = conn.create_receiver(address), conn.create_sender(None)
    while True:
        question = questions.receive(timeout=None)
        questions.accept()
        relay.send(Message("answer to " + question.body, address=question.reply_to, correlation_id=question.correlation_id or question.id))


if __name__ == "__main__":
    scenario, address_list, *destinations = sys.argv[1:]
    scenarios = {f.__name__: f for f in (queues, topics, delay, transactions, refusals, ask, answer)}
    scenarios[scenario](address_list.split(","), *destinations)
