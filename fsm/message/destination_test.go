package message_test

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/quoratemq/quorate/fsm/message"
)

func queue(name string) message.Destination {
	return message.Destination{Kind: message.Queue, Name: name}
}
func topic(name string) message.Destination {
	return message.Destination{Kind: message.Topic, Name: name}
}

func TestDestinationNames(t *testing.T) {
	for _, d := range []message.Destination{
		queue("a"), queue("_$a.b9"), queue("zählen"), queue("mq.sys.any\tthing"),
		queue("order-events"), queue("9a"), queue(".."), queue(" a/b:c,d@e?f#%😀 "), topic("eu-west/1.*"),
		topic("*.a.**"), topic(">"), topic("a>"), topic("a.>"), topic("temporary_destination://topic/a*b/1/1"),
	} {
		if err := d.Validate(); err != nil {
			t.Error(err)
		}
	}
	for d, says := range map[message.Destination]string{
		{Name: "a"}:                      "queue or a topic",
		queue(""):                        "no name",
		queue("a\x7f"):                   "printable",
		queue("a\u202eb"):                "printable",
		queue("a\u00a0b"):                "printable",
		queue("a\n"):                     `'\n'`,
		queue("mq.\xff"):                 "UTF-8",
		queue(strings.Repeat("a", 1025)): "limit is 1024",
		topic("a*"):                      "stand alone",
		topic("a>.b"):                    "comes last",
	} {
		if err := d.Validate(); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%.40q: want an error with %q, got %v", d, says, err)
		}
	}
	if queue("a.*").Wildcard() || topic(message.TemporaryPrefix+"topic/*/1/1").Wildcard() || !topic("a>").Wildcard() {
		t.Error("only ordinary topics have wildcards")
	}
}

func TestMatchTopic(t *testing.T) {
	for _, c := range []struct{ pattern, matches, misses string }{
		{"a.*", "a.b", "a a.b.c b.b"},
		{"a.**", "a.b a.b.c", "a ab.c"},
		{"**.c", "a.c a.c.c", "c a.c.d"},
		{"a>", "a a.b a.b.c", "ab b.a"},
		{"a.>", "a.b a.b.c", "a"},
		{">", "a a.b", message.TemporaryPrefix + "topic/x/1/1"},
		{strings.Repeat("**.", 100) + "b", strings.Repeat("a.", 300) + "b", strings.Repeat("a.", 300) + "c"},
	} {
		for want, names := range map[bool]string{true: c.matches, false: c.misses} {
			for name := range strings.FieldsSeq(names) {
				if message.MatchTopic(c.pattern, name) != want {
					t.Errorf("MatchTopic(%q, %q) is not %v", c.pattern, name, want)
				}
			}
		}
	}
}

func TestMatchTopicAgreesWithRegexp(t *testing.T) {
	translate := strings.NewReplacer(".>", `\..+`, ".", `\.`, "**", `.+`, "*", `[^.]+`, ">", `(\..+)?`)
	dotted := func(parts ...string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(parts), 1, 6), func(s []string) string { return strings.Join(s, ".") })
	}
	rapid.Check(t, func(t *rapid.T) {
		pattern := dotted("a", "b", "*", "**").Draw(t, "pattern") + rapid.SampledFrom([]string{"", ">", ".>"}).Draw(t, "tail")
		model := regexp.MustCompile("^" + translate.Replace(pattern) + "$")
		for _, name := range rapid.SliceOfN(dotted("a", "b", "ab"), 30, 30).Draw(t, "names") {
			if want := model.MatchString(name); message.MatchTopic(pattern, name) != want {
				t.Fatalf("MatchTopic(%q, %q) is not %v", pattern, name, want)
			}
		}
	})
}
