package listener

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness/allocation"
	"github.com/quoratemq/quorate/wire/client"
)

func wantInvalid(t *testing.T, input string, err error, words string) {
	t.Helper()
	if !errors.Is(err, client.ErrInvalid) || !strings.Contains(err.Error(), words) {
		t.Errorf("%.80s: got %v, want an ErrInvalid that says %q", input, err, words)
	}
}

func TestSettingsThatContradictEachOther(t *testing.T) {
	container, _ := NewContainer()
	defer container.Close()
	for settings, words := range map[string]string{
		"workers=3 max_workers=2": "less than",
		"workers=5000":            "from 1 to 4096",
		"topic=t max_workers=2":   "one worker unless it is shared",
		"topic=t cache=session":   "would miss messages",
		"topic=t durable=true":    "has a name",
		"topic=t subscription=s":  "has a name",
		"topic=a>b":               `"a>b"`,
		"no_local=true":           "for topics",
		"factory=other":           `no factory "other"`,
		"imqAdressList=a":         "imqAddressList",
		"transactions=xa":         "Coordinator",
		"reconnect_delay=1m":      "at most reconnect_max_delay",

		"topic=t durable=true subscription=s":              "needs a client_id",
		"topic=t shared=true subscription=s no_local=true": "cannot be no_local",
		"receive_timeout=0 cache=none":                     "not cached",
		"transactions=local acknowledgement=dups-ok":       "cannot be combined",
		"rollback_on_failure=false acknowledgement=client": "cannot be false",
		"transactions=local receive_timeout=-1s":           "cannot be negative",

		"acknowledgement=transacted receive_timeout=110s handler_timeout=10s": "must stay below transaction_timeout (2m0s)",
	} {
		_, err := container.Add(configWith(t, settings), succeed)
		wantInvalid(t, settings, err, words)
	}
	equal(t, "just below", configWith(t, "transactions=local receive_timeout=109s handler_timeout=10s").Validate(), nil)
	wantInvalid(t, "the zero Config", Config{Destination: client.Queue("q")}.Validate(), "NewConfig")
	config := configWith(t, "")
	config.Batch = 0
	wantInvalid(t, "a field out of range", config.Validate(), "batch")
	wantInvalid(t, "a factory", container.SetFactory("f", "amqp://a"), `factory "f"`)
}

func TestSetNamesWhatIsWrong(t *testing.T) {
	for setting, words := range map[string]string{
		"maxWorkers=2": "did you mean max_workers?", "transport.jms.CacheLevel=none": "did you mean cache?",
		"workers=0": "workers", "workers=-1": "workers", "workers=1.5": "whole number", "durable=yes": "neither true nor false",
		"receive_timeout=1000": "with a unit", "handler_timeout=-1s": "negative", "reconnect_factor=NaN": "at least 1",
		"hyphens=drop": `"replace"`, "reply_to=topic:a*b": "reply_to",
	} {
		key, text, _ := strings.Cut(setting, "=")
		wantInvalid(t, setting, new(Config).Set(key, text), words)
	}
}

func TestEverySettingIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../../docs/listener.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range new(Config).settings() {
		for _, name := range []string{s.key, strings.TrimPrefix(s.wso2, jms)} {
			if name != "" && !strings.Contains(string(page), "`"+name+"`") {
				t.Errorf("docs/listener.md lacks %s", name)
			}
		}
	}
}

const wso2URL = "jms:/prices.eu?transport.jms.ConnectionFactoryJNDIName=TopicConnectionFactory" +
	"&amp;java.naming.factory.initial=com.sun.jndi.fscontext.RefFSContextFactory&java.naming.provider.url=mq://node1:7676,node2" +
	"&transport.jms.UserName=shop&transport.jms.Password=s%26cret&transport.jms.DestinationType=topic" +
	"&transport.jms.DefaultReplyDestination=answers&transport.jms.MessageSelector=a+1 > 2&transport.jms.SharedSubscription=true" +
	"&transport.jms.DurableSubscriberName=s&transport.jms.MaxConcurrentConsumers=8&transport.jms.ReceiveTimeout=-1" +
	"&transport.jms.MaxMessagesPerTask=-1&transport.jms.SessionAcknowledgement=DUPS_OK_ACKNOWLEDGE" +
	"&transport.jms.InitialReconnectDuration=10000&transport.jms.ContentType=application/soap+xml&batch=5&imqPingInterval=9"

func TestParseURL(t *testing.T) {
	want := configWith(t, "topic=prices.eu reply_to=topic:answers shared=true subscription=s max_workers=8 receive_timeout=-1ms "+
		"acknowledgement=dups-ok reconnect_delay=10s content_type=application/soap+xml batch=5 imqPingInterval=9 "+
		"imqAddressList=mq://node1:7676,node2 imqDefaultUsername=shop imqDefaultPassword=s&cret")
	want.Selector = "a+1 > 2"
	for text, want := range map[string]Config{
		wso2URL:  want,
		"JMS:/q": configWith(t, ""),
		"jms:/q?transport.jms.ConnectionFactoryJNDIName=f&transport.jms.SessionTransacted=true": configWith(t, "factory=f transactions=local"),
		"jms:/service?transport.jms.Destination=t&transport.jms.ConnectionFactoryType=topic&":   configWith(t, "topic=t"),
	} {
		if got, err := ParseURL(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %+v, %v\nwant %+v", text, got, err, want)
		}
	}
	equal(t, "no secret in its own URL", strings.Contains(want.URL(), "cret"), false)
	config := configWith(t, "workers=2 acknowledgement=client")
	config.ReceiveTimeout = time.Minute
	equal(t, "URL", config.URL(), "jms:/q?transport.jms.DestinationType=queue&transport.jms.SessionAcknowledgement=CLIENT_ACKNOWLEDGE"+
		"&transport.jms.ReceiveTimeout=60000&transport.jms.ConcurrentConsumers=2")

	for text, words := range map[string]string{
		"http://q": "begins with", "jms:/": "name", "jms:/q?workers": "not NAME=VALUE", "jms:/q?workers=1&workers=2": "twice",
		"jms:/q?transport.jms.Colour=red": "transport.jms.Colour", "jms:/q?transport.jms.ReceiveTimeout=soon": "ReceiveTimeout",
		"jms:/q?transport.jms.DestinationType=generic": "neither queue nor topic", "jms:/q?transport.jms.Password=100%secret": "%25",
		"jms:/q?transport.jms.SessionTransacted=1x": "SessionTransacted", "jms:/" + strings.Repeat("q", maxURLSize): "longer",
	} {
		_, err := ParseURL(text)
		wantInvalid(t, text, err, words)
		equal(t, "the password shows", strings.Contains(fmt.Sprint(err), "secret"), false)
	}
}

// Whatever parses comes back the same from its own URL.
func FuzzParseURL(f *testing.F) {
	f.Add(wso2URL)
	f.Add("jms:/a.*?transport.jms.DestinationType=topic&reply_to=r&reconnect_delay=1.5ms&reconnect_factor=1e9&name=%26amp;%00")
	f.Add("jms:/q?transport.Transactionality=jta&recovery_retries=unlimited&factory=&hyphens=replace")
	f.Fuzz(func(t *testing.T, text string) {
		allocation.Bound(t, allocation.Usual)
		config, err := ParseURL(text)
		if err != nil {
			wantInvalid(t, text, err, "")
			return
		}
		_ = config.Validate() // which must not panic
		own := config.URL()
		config.Properties = nil
		if again, err := ParseURL(own); len(own) <= maxURLSize && (err != nil || !reflect.DeepEqual(again, config)) {
			t.Errorf("%s:\n got %+v, %v\nwant %+v", own, again, err, config)
		}
	})
}

func TestContentTypeRules(t *testing.T) {
	all := ContentTypeRules{Property: "type", Text: "text/xml", Bytes: "image/png", Default: "a/b"}
	labelled := client.NewTextMessage("")
	labelled.SetProperty("type", client.StringValue("text/csv"))
	equal(t, "by property", all.of(labelled), "text/csv")
	equal(t, "text", all.of(client.NewTextMessage("")), "text/xml")
	equal(t, "bytes", all.of(client.NewBytesMessage(nil)), "image/png")
	equal(t, "other", all.of(new(client.Message)), "a/b")
	equal(t, "constant", ContentTypeRules{Default: "a/b"}.of(labelled), "a/b")
}
