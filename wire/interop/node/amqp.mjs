// The rhea end of the AMQP tests: amqp.mjs SCENARIO ADDRESSES QUEUE...
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { on, once } from "node:events";
import rhea from "rhea";

const [scenario, addressList, ...destinations] = process.argv.slice(2);

function connect(node, container_id) {
  const [host, port] = addressList.split(",")[node].split(":");
  return rhea.create_container({ id: container_id }).connect({ host, port });
}

async function close(connection) {
  connection.close();
  await once(connection, "connection_close");
}

// Returns a receiver that is attached, with take(), which gives its next message.
async function open(connection, options) {
  const receiver = connection.open_receiver(options);
  const messages = on(receiver, "message");
  receiver.take = async () => (await messages.next()).value[0].message;
  await once(receiver, "receiver_open");
  return receiver;
}

async function send(connection, address, ...messages) {
  const sender = connection.open_sender(address);
  await once(sender, "sendable");
  for (const message of messages) {
    sender.send(message);
    await once(sender, "accepted");
  }
  sender.close();
}

const scenarios = {
  // There are more messages than rhea's session window and its credit.
  async queues() {
    const address = "rhea.queue", count = 3000, sender = connect(0).open_sender(address);
    let sent = 0;
    sender.on("sendable", () => {
      for (; sent < count && sender.sendable(); sent++) sender.send({ body: { n: sent }, application_properties: { n: sent } });
    });
    const accepted = on(sender, "accepted");
    for (let n = 0; n < count; n++) await accepted.next();

    const connection = connect(1), last = rhea.filter.selector(`n = ${count - 1}`);
    for (const source of [{ address, filter: last, distribution_mode: "copy" }, { address, filter: last }]) {
      assert.deepEqual((await (await open(connection, { source })).take()).body, { n: count - 1 });
    }
    const receiver = await open(connection, address);
    for (let n = 0; n < count - 1; n++) assert.deepEqual((await receiver.take()).body, { n });
  },

  async topics() {
    const address = "topic://rhea.topic", durable = { name: "kept", source: { address, durable: 2, expiry_policy: "never" } };
    const away = connect(1, "rhea");
    await open(away, durable);
    await close(away);
    const connection = connect(2, "rhea"), plain = await open(connection, address);
    const shared = (node) => open(connect(node), { name: "group", credit_window: 0, source: { address, capabilities: ["shared", "global"] } });
    const group = [await shared(0), await shared(1)];
    await send(connect(0), address, { body: 0 }, { body: 1 });
    for (const receiver of [plain, await open(connection, durable)]) {
      assert.deepEqual([(await receiver.take()).body, (await receiver.take()).body], [0, 1]);
    }
    for (const [n, member] of group.entries()) {
      member.add_credit(1);
      assert.equal((await member.take()).body, n);
    }
  },

  async delay() {
    const connection = connect(0), due = Date.now() + 300;
    const delayed = [due + 3_600_000, due].map((at) => ({ body: at, message_annotations: { "x-opt-delivery-time": new Date(at) } }));
    await send(connection, "rhea.delay", ...delayed);
    assert.equal((await (await open(connection, "rhea.delay")).take()).body, due);
    assert.ok(Date.now() >= due);
  },

  async refusals() {
    const connection = connect(0);
    const receiver = connection.open_receiver({ source: { address: "rhea.refusals", filter: rhea.filter.selector("n >") } });
    await once(receiver, "receiver_error");
    assert.equal(receiver.error.condition, "amqp:invalid-field");
    await send(connection, "small", { body: "fits" });
    const sender = connection.open_sender("small");
    await once(sender, "sendable");
    sender.send({ body: "too many" });
    const [{ delivery }] = await once(sender, "rejected");
    assert.equal(delivery.remote_state.error.condition, "amqp:resource-limit-exceeded");
    assert.equal((await (await open(connection, "small")).take()).body, "fits");
    await close(connection);
  },

  async ask(...addresses) {
    const connection = connect(0), answers = await open(connection, { source: { dynamic: true } });
    for (const address of addresses) {
      for (const field of ["message_id", "correlation_id"]) {
        const key = randomUUID();
        await send(connection, address, { body: "question", reply_to: answers.source.address, [field]: key });
        const reply = await answers.take();
        assert.deepEqual([address, reply.body, reply.correlation_id], [address, "answer to question", key]);
      }
    }
  },

  async answer(address) {
    const connection = connect(0), questions = await open(connection, address);
    for (;;) {
      const { body, reply_to, correlation_id, message_id } = await questions.take();
      await send(connection, reply_to, { body: `answer to ${body}`, correlation_id: correlation_id ?? message_id });
    }
  },
};

await scenarios[scenario](...destinations);
process.exit(0);
