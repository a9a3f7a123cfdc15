//go:build interop

package interop

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/wire/client"
)

// These are the contents of Samples.java.
const sampleText = "Grüße, 世界 \x00 😀"

var (
	sampleLongText = strings.Repeat(sampleText, 5000)
	sampleBytes    = []byte{0, 1, 0xFF, 0x7F, 0x80}
	sampleObject   = []byte("\xAC\xED\x00\x05\x74\x00\x06object")

	sampleProperties = client.Properties{
		"bool": client.BoolValue(true), "byte": client.ByteValue(-1 << 7), "short": client.ShortValue(-1 << 15),
		"int": client.IntValue(-1 << 31), "long": client.LongValue(-1 << 63), "float": client.FloatValue(0.1),
		"double": client.DoubleValue(-0.1), "größe": client.StringValue(sampleText),
	}
)

// sampleValues returns the bodies of the map message and the stream message.
func sampleValues() (map[string]client.Value, []client.Value) {
	entries := map[string]client.Value{
		"char": client.CharValue('世'), "bytes": client.BytesValue(sampleBytes),
		"again": client.StringValue(sampleText), "long text": client.StringValue(sampleLongText),
	}
	maps.Copy(entries, sampleProperties)
	var stream []client.Value
	for _, name := range []string{"bool", "byte", "short", "int", "long", "float", "double", "größe", "char", "bytes", "again", "long text"} {
		stream = append(stream, entries[name])
	}
	return entries, append(stream, client.Value{})
}

func sampleMessages(t *testing.T) []*client.Message {
	t.Helper()
	entries, values := sampleValues()
	mapMessage, err := client.NewMapMessage(entries)
	harness.Check(t, err)
	streamMessage, err := client.NewStreamMessage(values...)
	harness.Check(t, err)
	messages := []*client.Message{
		client.NewTextMessage(sampleLongText), client.NewBytesMessage(sampleBytes),
		mapMessage, streamMessage, client.NewObjectMessage(sampleObject), {},
	}
	for _, m := range messages {
		m.CorrelationID, m.Type, m.ReplyTo, m.Properties = "für 世界", "Prüfung", client.Topic("replies"), sampleProperties
	}
	return messages
}

func sendSamples(ctx context.Context, t *testing.T, session *client.Session, queue string, compress bool) {
	t.Helper()
	for _, m := range sampleMessages(t) {
		_, err := session.Send(ctx, client.Queue(queue), m, client.WithPriority(7), client.WithCompression(compress))
		harness.Check(t, err)
	}
}

func expectSamples(ctx context.Context, t *testing.T, session *client.Session, queue string, compressed bool) {
	t.Helper()
	consumer, err := session.NewConsumer(ctx, client.Queue(queue))
	harness.Check(t, err)
	for _, want := range sampleMessages(t) {
		got, err := consumer.Receive(ctx)
		harness.Check(t, err)
		checkHeader(t, got, want)
		if !sameBody(t, got, want) {
			t.Errorf("%s message: the body differs", want.Kind())
		}
		if want.Kind() != client.NoBody && got.Compressed() != compressed {
			t.Errorf("%s message: Compressed() = %t", want.Kind(), got.Compressed())
		}
	}
}

func checkHeader(t *testing.T, got, want *client.Message) {
	t.Helper()
	if got.Kind() != want.Kind() || got.CorrelationID != want.CorrelationID || got.Type != want.Type ||
		got.ReplyTo != want.ReplyTo || got.Priority != 7 || !got.Persistent {
		t.Fatalf("%s message: got %.100v", want.Kind(), got)
	}
	for name, value := range want.Properties {
		if got.Properties[name] != value {
			t.Errorf("%s message: property %s is %v, want %v", want.Kind(), name, got.Properties[name], value)
		}
	}
}

func sameBody(t *testing.T, got, want *client.Message) bool {
	t.Helper()
	entries, values := sampleValues()
	switch want.Kind() {
	case client.MapBody:
		body, err := got.Map()
		harness.Check(t, err)
		return maps.Equal(body, entries)
	case client.StreamBody:
		body, err := got.Stream()
		harness.Check(t, err)
		return slices.Equal(body, values)
	default:
		body, err := got.Body()
		harness.Check(t, err)
		wanted, err := want.Body()
		harness.Check(t, err)
		return bytes.Equal(body, wanted)
	}
}
