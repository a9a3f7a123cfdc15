package settings

import (
	"encoding/hex"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/allocation"
)

// samples gives each setting a value other than its default, as it is formatted.
var samples = map[string]string{
	"aliases": "a,b", "partition": "ledger", "max_depth": "5", "max_bytes": "3KiB", "when_full": "drop_oldest",
	"max_message_size": "1MB", "in_memory": "true", "max_in_memory": "10", "store_transient": "false",
	"idle_timeout": "never", "compress": "true", "redelivery_limit": "unlimited", "redelivery_delay": "1.5s",
	"redelivery_multiplier": "1.5", "redelivery_max_delay": "2h30m", "dead_letter": "topic:dead",
	"expiry_destination": "drop", "ack_timeout": "1m", "max_unacked": "7", "in_order": "true",
	"consumer_flow_limit": "1", "dispatch": "exclusive", "suspended": "true", "duplicate_key": "orderId",
	"duplicate_detection": "none", "duplicate_window": "10s", "duplicate_max_keys": "9", "recovery_retries": "0",
	"counter_history_days": "0", "roles": "audit=none,billing=read+write", "push_to": "queue:a,topic:b.${x}@far",
	"pull_from": "queue:in-box@far",
}

func valuesOf(t testing.TB, pairs ...string) (v Values) {
	t.Helper()
	for _, pair := range pairs {
		key, text, _ := strings.Cut(pair, "=")
		if err := v.Set(key, text); err != nil {
			t.Fatal(err)
		}
	}
	return v
}

func everything(t testing.TB) (v Values) {
	for key, text := range samples {
		v.Merge(valuesOf(t, key+"="+text))
	}
	return v
}

func queue(name string) message.Destination {
	return message.Destination{Kind: message.Queue, Name: name}
}

// lastTag is the highest tag of a setting that this release knows.
const lastTag = 32

func TestEachFieldHasOneDescriptor(t *testing.T) {
	tags, owners := map[uint8]bool{}, map[string]string{}
	for _, d := range Descriptors() {
		if tags[d.tag] || d.tag == 0 || d.tag > lastTag || d.Meaning == "" {
			t.Errorf("%s has tag %d and meaning %q", d.Key, d.tag, d.Meaning)
		}
		tags[d.tag] = true
		if s := valuesOf(t, d.Key+"="+d.Default()).Over(Default()); !reflect.DeepEqual(s, Default()) {
			t.Errorf("%s: its default %q reads back as another", d.Key, d.Default())
		}
		s := valuesOf(t, d.Key+"="+samples[d.Key]).Over(Default())
		if got := d.Format(&s); got != samples[d.Key] || s.Equal(&defaults) {
			t.Errorf("%s: %q reads back as %q", d.Key, samples[d.Key], got)
		}
		for f, value := range reflect.ValueOf(s).Fields() {
			if !reflect.DeepEqual(value.Interface(), reflect.ValueOf(defaults).FieldByIndex(f.Index).Interface()) {
				owners[f.Name] += d.Key
			}
		}
	}
	for f := range reflect.TypeFor[Settings]().Fields() {
		if !strings.EqualFold(strings.ReplaceAll(owners[f.Name], "_", ""), f.Name) {
			t.Errorf("%s is set by %q", f.Name, owners[f.Name])
		}
	}
}

func TestTextIsReadAsPeopleWriteIt(t *testing.T) {
	for text, want := range map[string]string{
		"when_full= Drop-Oldest ":    "drop_oldest",
		"compress=TRUE":              "true",
		"max_bytes=2048 kib":         "2MiB",
		"max_depth=None":             "none",
		"idle_timeout=0":             "never",
		"ack_timeout=90000ms":        "1m30s",
		"dead_letter=Queue:drop":     "queue:drop",
		"dead_letter=DROP":           "drop",
		"duplicate_key=jmsmessageid": "JMSMessageID",
		`aliases=queue/orders, "a,b" , "c", " d", "\"e\"", f"`: `" d","\"e\"","a,b",c,f",queue/orders`,
		`push_to=a@b@, topic:c d@e@hub, "f,g@hub", "h"@hub`:    `queue:a@b@,topic:c d@e@hub,"queue:f,g@hub",queue:"h"@hub`,
		`dead_letter="topic:a:b "`:                             `"topic:a:b "`,
		"aliases=b, a,,b":                                      "a,b",
		"roles=z = Write + read, a=create":                     "a=create,z=read+write",
		"push_to=a, TOPIC:${region}.news@hub":                  "queue:a,topic:${region}.news@hub",
	} {
		key, _, _ := strings.Cut(text, "=")
		if got, _ := valuesOf(t, text).Get(key); got != want {
			t.Errorf("%q reads as %q, want %q", text, got, want)
		}
	}
}

func TestBadTextIsRefusedWithItsCause(t *testing.T) {
	for text, want := range map[string]string{
		"max_dept=1":                    `nearest is "max_depth"`,
		"when_full=blok":                `nearest is "block"`,
		"redelivery_limit=-1":           "ambiguous",
		"max_depth=0":                   "ambiguous",
		"max_bytes=99999999999TiB":      "not a size",
		"max_message_size=65MiB":        "to 64MiB",
		"ack_timeout=30":                "with a unit",
		"ack_timeout=1us":               "milliseconds",
		"redelivery_multiplier=NaN":     "from 1 to",
		"compress=maybe":                "neither",
		"dead_letter=a.*":               "wildcard",
		"aliases=mq.sys.dmq":            "belong to the broker",
		"partition=../x":                "cannot name a partition",
		"roles=a=reed":                  `nearest is "read"`,
		"roles=a=read,a=write":          "twice",
		"push_to=a@":                    "cannot name a provider",
		"push_to=a${b":                  "${name}",
		"push_to=a@${provider}":         "cannot name a provider",
		"duplicate_key=two words":       "property",
		"duplicate_window=0s":           "at least 1ms",
		"consumer_flow_limit=1e3":       "whole number",
		"pull_from=queue:@far":          "NAME@PROVIDER",
		"expiry_destination=topic:":     "no name",
		"counter_history_days=10000000": "to 366",
	} {
		key, value, _ := strings.Cut(text, "=")
		var v Values
		if err := v.Set(key, value); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), key) || !v.Equal(Values{}) {
			t.Errorf("%q: %v, want %q", text, err, want)
		}
	}
}

func TestEntriesMustSuitTheirNames(t *testing.T) {
	for want, e := range map[string]Entry{
		"misplaced wildcard": {queue("a*"), Values{}},
		"a policy such as":   {queue("a.>"), valuesOf(t, "aliases=b")},
		"alias of itself":    {queue("a"), valuesOf(t, "aliases=a")},
		"its own target":     {queue("a"), valuesOf(t, "dead_letter=a")},
		"cannot also be":     {queue("a"), valuesOf(t, "in_memory=true", "partition=p")},
		"has no settings":    {queue(message.TemporaryPrefix + "a"), Values{}},
	} {
		if err := e.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", e.Destination, err, want)
		}
	}
}

func TestTheMostSpecificPolicyWinsEachSetting(t *testing.T) {
	ascending := []string{">", "**", "*.*.*", "*.eu.*", "shop>", "shop.>", "shop.**", "shop.*.*", "*.eu.orders", "shop.*.orders", "shop.eu.>", "shop.eu.*"}
	var policies []Entry
	for i, name := range ascending {
		policies = append(policies, Entry{queue(name), valuesOf(t, "max_depth="+strings.Repeat("1", i+1))})
	}
	policies[0].Values.Merge(valuesOf(t, "compress=true", "dead_letter=dead", "roles=all=read"))
	slices.Reverse(policies)
	slices.SortFunc(policies, Compare)
	d := queue("shop.eu.orders")
	for i := range policies {
		if got := Source("max_depth", d, Values{}, policies[:i+1]); got != queue(ascending[i]) {
			t.Errorf("among the first %d, %s wins; want %s", i+1, got, ascending[i])
		}
	}
	if s := Resolve(d, Values{}, policies); s.MaxDepth != 111111111111 || !s.Compress || s.DeadLetter != queue("dead") {
		t.Errorf("resolved to %+v", s)
	}
	if s := Resolve(d, valuesOf(t, "max_depth=none"), policies); s.MaxDepth != 0 {
		t.Error("a policy overruled the entry")
	}
	if s := Resolve(queue("dead"), Values{}, policies); s.DeadLetter != DeadMessageQueue {
		t.Error("a policy made a queue its own target")
	}
	for _, spared := range []message.Destination{DeadMessageQueue, queue(message.TemporaryPrefix + "a"), {Kind: message.Topic, Name: "shop"}} {
		if s := Resolve(spared, Values{}, policies); !reflect.DeepEqual(s, DefaultFor(spared)) {
			t.Errorf("policies reached %s", spared)
		}
	}
}

func TestEncodingIsFrozenAndSparse(t *testing.T) {
	all := everything(t)
	data := codec.Append(nil, all.Code)
	if got, want := hex.EncodeToString(data), "0103612c6202066c6564676572030a04803005020680897a0701081409000a000b010c010d80bcc1960b0e3ff80000000000000f80c0ec9cef8b04100a746f7069633a64656164110464726f701280e0ba84bf03130e140115021601170118076f72646572496419021a8090dfc04a1b121c001d001e1d61756469743d6e6f6e652c62696c6c696e673d726561642b77726974651f1871756575653a612c746f7069633a622e247b787d40666172201071756575653a696e2d626f784066617200"; got != want {
		t.Errorf("the values encode as %s", got)
	}
	if got := maps.Collect(readValues(codec.NewReader(data)).All()); !maps.Equal(got, samples) {
		t.Errorf("read back %v", got)
	}
	s := all.Over(Default())
	var got Settings
	if codec.NewReader(codec.Append(nil, s.Code)).Fields(got.Code); !reflect.DeepEqual(got, s) || len(codec.Append(nil, defaults.Code)) != 1 {
		t.Errorf("read back %+v", got)
	}
	for key := range samples {
		if err := all.Unset(key); err != nil {
			t.Fatal(err)
		}
	}
	if !all.Equal(Values{}) {
		t.Errorf("unsetting everything left %+v", all)
	}
	later := codec.NewReader([]byte{lastTag + 1, 0, 0})
	if readValues(later); later.Err() == nil {
		t.Error("a setting of a later release was ignored")
	}
}

// survives requires that what was accepted can be stored and shown.
func survives(t *testing.T, v Values) {
	t.Helper()
	r := codec.NewReader(codec.Append(nil, v.Code))
	if again := readValues(r); r.Finish() != nil || !again.Equal(v) {
		t.Fatalf("%v does not survive its encoding: %v", maps.Collect(v.All()), r.Err())
	}
}

func FuzzSet(f *testing.F) {
	for i, d := range table {
		f.Add(uint8(i), samples[d.Key])
	}
	f.Fuzz(func(t *testing.T, i uint8, text string) {
		allocation.Bound(t, allocation.Usual)
		var v Values
		key := table[int(i)%len(table)].Key
		if v.Set(key, text) != nil {
			return
		}
		survives(t, v)
		if shown, _ := v.Get(key); !valuesOf(t, key+"="+shown).Equal(v) {
			t.Fatalf("%s: %q is shown as %q, which means something else", key, text, shown)
		}
	})
}

func FuzzReadValues(f *testing.F) {
	f.Add(codec.Append(nil, new(everything(f)).Code))
	f.Fuzz(func(t *testing.T, data []byte) {
		allocation.Bound(t, allocation.Usual)
		survives(t, readValues(codec.NewReader(data)))
	})
}
