package state

import (
	"bytes"
	"testing"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/message"
)

// summarized returns what a replay would apply in place of the entry that s applied last.
func summarized(t reporter, s *State, entry []byte) []byte {
	t.Helper()
	filled, ok := ExpandSummary(s.Bodies.AppendSummary(nil, entry))
	if !ok || len(filled) != len(entry) {
		t.Fatalf("an entry of %d bytes came back with %d", len(entry), len(filled))
	}
	return filled
}

func TestSummaryLeavesOutBodiesAndHasTheSameEffect(t *testing.T) {
	const secret = "a body that no replay needs"
	body := bytes.Repeat([]byte(secret), 10)
	q, topic := queueNamed("q"), topicNamed("t")
	configure := func(change string) Command { return &Configure{Destination: q, Version: 1, Settings: set(change)} }
	for name, c := range map[string]struct {
		setUp Command
		m     message.Message
	}{
		"plain":     {configure("max_in_memory=1"), message.Message{Destination: q, Body: body, Persistent: true}},
		"transient": {configure("max_in_memory=1"), message.Message{Destination: q, Body: body}},
		"chunked":   {configure("max_in_memory=1"), message.Message{Destination: q, Body: bytes.Repeat(body, ChunkSize/100)}},
		"keyed":     {configure("duplicate_key=JMSMessageID"), message.Message{Destination: q, Body: body, ID: message.ID{5: 1}}},
		"packed":    {configure("max_message_size=1000"), message.Message{Destination: q, Body: append(codec.AppendUint(nil, 900), body...), Packed: true}},
		"selected": {
			&Subscribe{Consumer: 1, Subscription: Subscription{Topic: "t", Selector: "JMSType = 'x'"}},
			message.Message{Destination: topic, Body: body, Type: "x"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c.m.BodyKind = message.BytesBody
			entry := NewEntry(1, 0)
			entry.OpenSession(1, "node")
			commands := [][]byte{AppendCommand(nil, 1, &Connect{Connection: 1, Epoch: 1}), AppendCommand(nil, 1, c.setUp)}
			entry.Commands(1, 1, 0, AppendSend(commands, 1, Send{Destination: c.m.Destination}, &c.m))

			whole, replayed := newReplica(), newReplica()
			whole.apply(t, entry.Bytes())
			filled := summarized(t, whole.State, entry.Bytes())
			replayed.apply(t, filled)
			if stored, _ := whole.Usage(); stored != 1 || replayed.Snapshot().Digest() != whole.Snapshot().Digest() {
				t.Errorf("%d messages were stored, and the replay has %+v", stored, replayed.Queues.Stats())
			}
			if bytes.Contains(filled, []byte(secret)) {
				t.Error("the summary holds the body")
			}
		})
	}
}

func TestMalformedSummariesAreRefused(t *testing.T) {
	for name, summary := range map[string][]byte{
		"empty":     nil,
		"newer":     {summaryVersion + 1, 1, 1, 'x', 0},
		"too short": {summaryVersion, 3, 1, 'x', 1},
		"too long":  {summaryVersion, 1, 1, 'x', 1},
		"cut":       {summaryVersion, 1, 1, 'x'},
		"huge":      codec.AppendUint([]byte{summaryVersion}, 1<<40),
	} {
		if _, ok := ExpandSummary(summary); ok {
			t.Errorf("%s: it was accepted", name)
		}
	}
}
