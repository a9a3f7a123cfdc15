package address

import (
	"strings"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
)

func exists(d message.Destination) bool {
	return d == queue("both") || d == topic("both") || d == topic("prices") || d == queue("jobs")
}

func TestEveryFormResolves(t *testing.T) {
	const temporary = message.TemporaryPrefix + "topic/::1/2"
	source := Use{Source: true}
	for use, cases := range map[Use]map[string]string{
		{}: {
			"my-queue": "queue:my-queue", "prices": "topic:prices", "both": "queue:both", "a.*": "topic:a.*", "a.#": "queue:a.#",
			"queue://prices": "queue:prices", "topic://a::b": "topic:a::b", "queue:///queue/a": "queue:/queue/a", "http://a": "queue:http://a",
			"/queues/a%2Fb%20c": "queue:a/b c", "/exchanges/amq.topic/a%2Db": "topic:a-b", "/exchanges//a": "queue:a",
			"/queue/a%2F/b": "queue:a%2F/b", "/topic/a": "topic:a", "/amq/queue/a": "queue:a", "/exchange/amq.topic/a%": "topic:a%",
			"queue/orders": "queue:queue/orders", "/other/a": "queue:/other/a", temporary: "topic:" + temporary,
			"": "! no destination", "topic://": "! no destination", "/exchanges/amq.topic": "! no destination",
			"/exchanges/mine/a": "! only exchanges", "/queues/%": "! escape", "/temp-queue/a": "! dynamic",
		},
		{Kind: message.Queue}: {
			"prices": "queue:prices", "topic://a": "topic:a", "a::a": "queue:a", "work::jobs": "queue:jobs", "prices::jobs": "topic:prices jobs",
		},
		{Kind: message.Topic}: {"jobs": "topic:jobs", "a::a": "topic:a a", "a.#": "topic:a.#"},
		source: {
			"#": "topic:>", "a.*.#": "topic:a.*>", "/topic/a.#": "topic:a>", "/exchanges/amq.topic/a.%23": "topic:a>", "a.#::b": "topic:a> b",
			"a#": "queue:a#", "topic://a.#": "topic:a.#", "/queue/#": "queue:#", "a.#.b": "! come last", "#.#": "! come last",
		},
	} {
		for text, want := range cases {
			d, subscription, err := Parse(text, use, exists)
			if cause, refused := strings.CutPrefix(want, "! "); refused {
				if err == nil || !strings.Contains(err.Error(), cause) {
					t.Errorf("%q: want an error with %q, got %v", text, cause, err)
				}
			} else if got := strings.TrimSpace(d.String() + " " + subscription); got != want || err != nil {
				t.Errorf("%q with %+v is %q, %v; want %q", text, use, got, err, want)
			}
		}
	}
}

func TestAnAddressIsBareWhereThatIsClear(t *testing.T) {
	got := strings.Join([]string{
		Format(topic("both")), Format(queue("a::b")), FormatAlone(topic("prices"), exists), FormatAlone(topic("both"), exists), FormatAlone(queue("a-b"), exists),
	}, " ")
	if want := "both queue://a::b prices topic://both a-b"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzAnAddressLeadsBackToItsDestination(f *testing.F) {
	for _, name := range []string{"both", "prices", "a::a", "a::jobs", "a.#", "queue://a", "/queues/%", "/topic/a", message.TemporaryPrefix + "queue/a"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		for _, d := range []message.Destination{queue(name), topic(name)} {
			for _, source := range []bool{false, true} {
				for told, text := range map[message.DestinationKind]string{d.Kind: Format(d), 0: FormatAlone(d, exists)} {
					if got, subscription, err := Parse(text, Use{told, source}, exists); name != "" && (got != d || subscription != "" || err != nil) {
						t.Errorf("%q has the address %q, which is %q %q, %v", d, text, got, subscription, err)
					}
				}
			}
		}
	})
}
