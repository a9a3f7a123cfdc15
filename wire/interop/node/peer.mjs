// The @stomp/stompjs end of the STOMP tests: peer.mjs SCENARIO ADDRESSES QUEUE...
import assert from "node:assert/strict";
import { Client } from "@stomp/stompjs";
import WebSocket from "ws";

const TEXT = "Grüße, 世界 \0 😀";
const BYTES = Uint8Array.of(0, 1, 0xff, 0x7f, 0x80);
const ENTRIES = { größe: TEXT, count: 3 };
const VALUES = [TEXT, 3];
const OBJECT = Uint8Array.from(Buffer.from("\xac\xed\x00\x05\x74\x00\x06object", "latin1"));
const HEADERS = {
  "correlation-id": "für 世界",
  type: "Prüfung",
  "reply-to": "/topic/replies",
  priority: "7",
  größe: "a:b\\d\nzwölf 😀",
  amount: "12",
  bool: "true",
  byte: "-128",
  short: "-32768",
  long: "-9223372036854775808",
  float: "0.5",
  double: "-2.25",
  "property-types": "amount=int,bool=boolean,byte=byte,double=double,float=float,long=long,short=short",
};

const [scenario, addressList, ...destinations] = process.argv.slice(2);
const addresses = addressList.split(",");
let attempts = 0;
let address;

const scenarios = {
  send(destination) {
    client.publish({ destination, body: TEXT, headers: { ...HEADERS, "content-type": "text/plain" } });
    client.publish({ destination, binaryBody: BYTES, headers: HEADERS });
    client.publish({ destination, body: JSON.stringify(ENTRIES), headers: { ...HEADERS, "amq-msg-type": "map" } });
    client.publish({ destination, body: JSON.stringify(VALUES), headers: { ...HEADERS, "amq-msg-type": "stream" } });
    client.publish({ destination, binaryBody: OBJECT, headers: { ...HEADERS, "amq-msg-type": "object" } });
    client.watchForReceipt("sent", () => client.deactivate());
    client.publish({ destination, headers: { ...HEADERS, "amq-msg-type": "none", receipt: "sent" } });
  },

  expect(destination) {
    const text = (m) => m.body, binary = (m) => m.binaryBody, json = (m) => JSON.parse(m.body);
    const samples = [
      ["text", text, TEXT], ["bytes", binary, BYTES], ["map", json, ENTRIES],
      ["stream", json, VALUES], ["object", binary, OBJECT], ["none", text, ""],
    ];
    client.subscribe(destination, (message) => {
      const [kind, decode, body] = samples.shift();
      message.headers["property-types"] = message.headers["property-types"].split(",").sort().join();
      for (const [name, value] of Object.entries({ ...HEADERS, "amq-msg-type": kind, destination })) {
        assert.equal(message.headers[name], value, name);
      }
      assert.deepEqual(decode(message), body);
      message.ack();
      if (samples.length === 0) client.deactivate();
    }, { ack: "client-individual" });
  },

  // Moves each message in a transaction, for ever.
  relay(source, target) {
    console.log(address);
    client.subscribe(source, (message) => {
      const transaction = client.begin();
      client.publish({ destination: target, body: message.body, headers: { transaction: transaction.id } });
      message.ack({ transaction: transaction.id });
      transaction.commit();
    }, { ack: "client-individual", "prefetch-count": "10" });
  },
};

const client = new Client({
  webSocketFactory: () => {
    address = addresses[attempts++ % addresses.length];
    return new WebSocket(`ws://${address}/stomp`, ["v12.stomp"]);
  },
  reconnectDelay: 50,
  connectHeaders: { login: "guest", passcode: "guest" },
  onConnect: () => scenarios[scenario](...destinations),
  onStompError: (frame) => {
    console.error(frame.headers.message);
    if (scenario !== "relay") process.exit(1);
  },
});
client.activate();
