package provider

import (
	"strings"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/jepsen/harness/allocation"
)

func TestCheck(t *testing.T) {
	for _, c := range []struct{ protocol, address, option, value, fault string }{
		{"openmq", "mq://a:1, mqssl://b:2/ssljms", "imqKeyStore", "/on/another/node", ""},
		{"stomp", "a, STOMP+SSL://[::1]:2 stomp://[::1]", "stomp.host", "/", ""},
		{"openmq", "ftp://a", "imqPingInterval", "1", "address"},
		{"openmq", "a", "imqAckOnProduce", "false", "imqAckOnProduce"},
		{"openmq", "a", "stomp.host", "/", "stomp.host"},
		{"openmq", "a", "imqPingInterval", "soon", "imqPingInterval"},
		{"stomp", "mq://a", "stomp.host", "/", "stomp://HOST:PORT"},
		{"stomp", "a:70000", "stomp.host", "/", "stomp://HOST:PORT"},
		{"stomp", ",", "stomp.host", "/", "needs one"},
	} {
		err := Check(meta.Provider{Protocol: c.protocol, Address: c.address, Options: map[string]string{c.option: c.value}})
		if (err == nil) != (c.fault == "") || err != nil && !strings.Contains(err.Error(), c.fault) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestSTOMPOptions(t *testing.T) {
	p := meta.Provider{Address: "a", Options: map[string]string{hostOption: "/", queuePrefixOption: ""}}
	prefix, queue := STOMPPrefix(p, message.Queue)
	_, topic := STOMPPrefix(p, message.Topic)
	addresses, err := STOMPAddresses(p)
	if err != nil || prefix != "" || !queue || topic || addresses[0].VirtualHost != "/" || addresses[0].HostPort() != "a:61613" {
		t.Errorf("got %q, %v, %v, %+v, %v", prefix, queue, topic, addresses, err)
	}
}

func FuzzSTOMPAddresses(f *testing.F) {
	f.Add("a:1,stomp+ssl://[::1] b")
	f.Fuzz(func(t *testing.T, list string) {
		allocation.Bound(t, allocation.Usual)
		addresses, _ := STOMPAddresses(meta.Provider{Address: list})
		for _, a := range addresses {
			if a.Host == "" || a.Port < 1 || a.Port > 65535 {
				t.Errorf("%q gave %+v", list, a)
			}
		}
	})
}
