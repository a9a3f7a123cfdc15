//go:build interop

package interop

import (
	"bufio"
	"bytes"
	"context"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/client"
)

var stompScripts = []script{python, nodeJS}

// stompParty sends the samples to a queue, or expects them there. The scripts and StompPeer.java have the same ones.
type stompParty func(t *testing.T, scenario, address, queue string)

func (s script) exchange(t *testing.T, scenario, address, queue string) {
	t.Helper()
	harness.Check(t, s.scenario(t, scenario, address, "/queue/"+queue).Run())
}

func stompJava(t *testing.T, scenario, address, queue string) {
	t.Helper()
	stock.run(t, "StompPeer."+scenario, address, queue)
}

func stompGoSession(t *testing.T, address string) (context.Context, *client.Session) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*wait.Timeout)
	t.Cleanup(cancel)
	conn, err := client.Dial(ctx, address)
	harness.Check(t, err)
	t.Cleanup(func() { conn.Close() })
	session, err := conn.NewSession(ctx, client.AutoAck)
	harness.Check(t, err)
	return ctx, session
}

func stompGo(t *testing.T, scenario, address, queue string) {
	t.Helper()
	entries := map[string]client.Value{"größe": client.StringValue(sampleText), "count": client.LongValue(3)}
	asMap, err := client.NewMapMessage(entries)
	harness.Check(t, err)
	values := []client.Value{client.StringValue(sampleText), client.LongValue(3)}
	asStream, err := client.NewStreamMessage(values...)
	harness.Check(t, err)
	samples := []*client.Message{
		client.NewTextMessage(sampleText), client.NewBytesMessage(sampleBytes), asMap, asStream, client.NewObjectMessage(sampleObject), {},
	}
	for _, m := range samples {
		m.CorrelationID, m.Type, m.ReplyTo = "für 世界", "Prüfung", client.Topic("replies")
		m.Properties = client.Properties{
			"größe": client.StringValue("a:b\\d\nzwölf 😀"), "amount": client.IntValue(12), "bool": client.BoolValue(true),
			"byte": client.ByteValue(-1 << 7), "short": client.ShortValue(-1 << 15), "long": client.LongValue(-1 << 63),
			"float": client.FloatValue(0.5), "double": client.DoubleValue(-2.25),
		}
	}
	ctx, session := stompGoSession(t, address)
	if scenario == "send" {
		for _, m := range samples {
			_, err := session.Send(ctx, client.Queue(queue), m, client.WithPriority(7))
			harness.Check(t, err)
		}
		return
	}
	consumer, err := session.NewConsumer(ctx, client.Queue(queue))
	harness.Check(t, err)
	for _, want := range samples {
		got, err := consumer.Receive(ctx)
		harness.Check(t, err)
		checkHeader(t, got, want)
		gotBody, _ := got.Body()
		wantBody, _ := want.Body()
		gotEntries, _ := got.Map()
		gotValues, _ := got.Stream()
		if !bytes.Equal(gotBody, wantBody) && !maps.Equal(gotEntries, entries) && !slices.Equal(gotValues, values) {
			t.Errorf("%s message: the body is %q", want.Kind(), gotBody)
		}
	}
}

func TestSTOMP(t *testing.T) {
	t.Parallel()
	nodes := harness.Start(t, harness.Options{Nodes: 3}).Nodes
	for i, s := range stompScripts {
		other := stompScripts[1-i]
		t.Run(s.name, func(t *testing.T) {
			exchange := func(name string, from, to stompParty) {
				t.Run(name, func(t *testing.T) {
					from(t, "send", nodes[0].Address, s.name+name)
					to(t, "expect", nodes[1].Address, s.name+name)
				})
			}
			exchange("fromGo", stompGo, s.exchange)
			exchange("toGo", s.exchange, stompGo)
			exchange("fromJava", stompJava, s.exchange)
			exchange("toJava", s.exchange, stompJava)
			exchange("to"+other.name, s.exchange, other.exchange)

			t.Run("manual", func(t *testing.T) {
				host, port, err := net.SplitHostPort(nodes[2].Address)
				harness.Check(t, err)
				source := strings.NewReplacer("localhost", host, "7676", port).Replace(s.fromPage(t, "../../docs/clients.md"))
				output, err := s.command(t, []byte(source)).Output()
				if want := "hello from " + s.name + "\n"; string(output) != want || err != nil {
					t.Errorf("printed %q, and ended with %v; want %q", output, err, want)
				}
			})
		})
	}
	t.Run("replyFromJava", func(t *testing.T) {
		python.packages.classPath(t)
		for _, scenario := range []string{"ask", "ask_unsubscribed"} {
			java := stock.start(t, "StompPeer.answer", nodes[0].Address, "questions")
			python.exchange(t, scenario, nodes[1].Address, "questions")
			java.finish()
		}
	})
	t.Run("copiedByJava", func(t *testing.T) {
		python.exchange(t, "send_odd", nodes[0].Address, "originals")
		stock.run(t, "StompPeer.copy", nodes[1].Address, "originals", "copies")
		python.exchange(t, "expect_odd", nodes[2].Address, "copies")
	})
	t.Run("dialects", func(t *testing.T) { python.exchange(t, "dialects", nodes[0].Address, "dialects") })
}

// Each client moves messages in transactions while its node is killed, so each must arrive exactly once.
func TestSTOMPFailover(t *testing.T) {
	t.Parallel()
	for _, s := range stompScripts {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			s.packages.classPath(t)
			nodes := harness.Start(t, harness.Options{Nodes: 3}).Nodes
			relay := s.scenario(t, "relay", nodes[0].Address+","+nodes[1].Address+","+nodes[2].Address, "/queue/source", "/queue/target")
			output, err := relay.StdoutPipe()
			harness.Check(t, err)
			ctx, session := stompGoSession(t, nodes[2].Address)
			consumer, err := session.NewConsumer(ctx, client.Queue("target"))
			harness.Check(t, err)
			send := func(n int) {
				_, err := session.Send(ctx, client.Queue("source"), client.NewTextMessage(strconv.Itoa(n)))
				harness.Check(t, err)
			}
			seen := map[string]bool{}
			receiveUntil := func(count int) {
				for len(seen) < count {
					m, err := consumer.Receive(ctx)
					harness.Check(t, err)
					body, _ := m.Body()
					if seen[string(body)] {
						t.Fatalf("message %s was moved twice", body)
					}
					seen[string(body)] = true
				}
			}

			const count = 300
			for n := range count {
				send(n)
			}
			harness.Check(t, relay.Start())
			t.Cleanup(func() { _ = relay.Wait() })
			connections := bufio.NewScanner(output)
			if connections.Scan(); connections.Text() != nodes[0].Address {
				t.Fatalf("the client began at %q", connections.Text())
			}
			receiveUntil(10)
			nodes[0].Kill()
			receiveUntil(count)
			send(count) // behind any repeat, and certainly after the death
			receiveUntil(count + 1)
			if connections.Scan(); connections.Text() == nodes[0].Address || connections.Text() == "" {
				t.Errorf("the client went on at %q", connections.Text())
			}
		})
	}
}
