package main

import (
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
)

func TestNoProtocolForgesJMSXUserID(t *testing.T) {
	t.Parallel()
	address := harness.Start(t, harness.Options{Nodes: 1, Config: adminTable("ana")}).Nodes[0].Address
	ana := runner{t, address}.as("ana", "ana-secret")
	ana.ok("", "send", "q", "openmq", "--property", "JMSXUserID=boss")

	var viaHTTP api.NewMessage
	fatalIf(t, json.Unmarshal([]byte(`{"body": "http", "properties": [{"name": "JMSXUserID", "type": "string", "value": "boss"}]}`), &viaHTTP))
	viaHTTP.Destination = "queue:q"
	_, err := api.SendMessage.Call(t.Context(), api.Client{Address: address, User: "ana", Password: "ana-secret"}, viaHTTP)
	fatalIf(t, err)

	stomp, err := net.Dial("tcp", address)
	fatalIf(t, err)
	defer stomp.Close()
	fatalIf(t, stomp.SetDeadline(time.Now().Add(wait.Timeout)))
	_, err = fmt.Fprint(stomp, "CONNECT\naccept-version:1.2\nlogin:ana\npasscode:ana-secret\n\n\x00SEND\ndestination:/queue/q\nJMSXUserID:boss\n\nstomp\x00")
	fatalIf(t, err)

	for _, m := range ana.receiveJSON("q", 3) {
		if !strings.Contains(string(m["properties"]), `"JMSXUserID":"ana"`) {
			t.Errorf("%s has the properties %s", m["body"], m["properties"])
		}
	}
}
