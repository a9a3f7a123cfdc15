package browsertest

import (
	"fmt"
	"slices"
	"sync"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

func createSendAndDelete(s scene) {
	s.open("destinations")
	s.click(".heading button", "New destination")
	s.fill("name", "no\u00a0break")
	s.click("dialog footer button", "Create")
	s.see("dialog .notice.bad", "printable text")
	s.fill("name", "made")
	s.confirm("Create", "The queue made is ready.")
	s.see("h1", "made")

	s.click(".heading button", "Send")
	s.fill("body", markup)
	s.fill("priority", "7")
	s.fill("ttl", "3600")
	s.fill("correlation", "c-1")
	s.click("dialog button", "Add a property")
	s.fill("property", "amount")
	s.choose("property-type", "long")
	s.fill("property-value", "9007199254740993")
	s.picture("send")
	s.confirm("Send", "Sent ID:")
	s.click(".heading button", "Send")
	s.choose("form", "hex")
	s.fill("body", "00 ff 1")
	s.click("dialog footer button", "Send")
	s.see("dialog .notice.bad", "not pairs of hex digits")
	s.fill("body", "00 ff 10")
	s.fill("delay", "600")
	s.confirm("Send", "Sent ID:")

	ready := call(s, api.ListMessages, api.MessageQuery{DestinationRef: ref("queue:made")}).Items
	if len(ready) != 1 || ready[0].Body != markup || ready[0].Priority != 7 || ready[0].CorrelationID != "c-1" || ready[0].Expiration.Sub(ready[0].Timestamp).Hours() != 1 ||
		!slices.Contains(ready[0].Properties, api.Property{Name: "amount", Type: "long", Value: "9007199254740993"}) {
		s.t.Errorf("ready: %+v", ready)
	}
	scheduled := call(s, api.ListMessages, api.MessageQuery{DestinationRef: ref("queue:made"), State: api.Scheduled}).Items
	if len(scheduled) != 1 || string(scheduled[0].BodyBase64) != "\x00\xff\x10" {
		s.t.Errorf("scheduled: %+v", scheduled)
	}
	s.see(".stat", "Ready1", "Scheduled1")
	s.see(".notice", "It has no consumer.")
	s.see(".chart g:has(rect)", "Out 0, Dead 0")
	s.picture("destination")

	s.click(".card button", "Reset")
	s.confirm("Reset", "Reset the totals.")
	s.see(".totals dl div", "In0")
	s.click(".card button", "Reset")
	s.choose("what", "history")
	s.confirm("Reset", "Reset the history.")
	s.see(".state", "No history")

	s.click(".heading button", "Delete")
	s.see("dialog", "It holds 2 messages now.")
	s.fill("confirm", "other")
	s.click("dialog footer button", "Delete")
	s.see("dialog .notice.bad", "That is not its name.")
	s.wantDepth("queue:made", 2)
	s.fill("confirm", "made")
	s.confirm("Delete", "Deleted made.")
	s.see("h1", "Destinations")
	if left := call(s, api.ListDestinations, api.DestinationQuery{Search: api.Search{Search: "made"}}).Items; len(left) != 0 {
		s.t.Errorf("left: %+v", left)
	}
}

func purgeMoveAndSuspend(s scene) {
	s.send(s.session(client.AutoAck), client.Queue("source"), 10, "text")
	s.create("queue:target", nil)
	s.open("destinations/queue:source/messages?selector=n<3")
	s.seeRows(3)
	s.click(".heading button", "Purge")
	s.see("dialog button:focus", "Cancel")
	s.picture("purge")
	s.press(kb.Enter)
	s.seeNo("dialog", "")
	s.wantDepth("queue:source", 10)
	s.click(".heading button", "Purge")
	s.confirm("Purge", "Purged 3 messages.")
	s.see(".state", "None matches the selector.")

	s.click(".heading button", "Move")
	s.fill("to", "misspelt")
	s.fill("selector", "n >= 8")
	s.click("dialog footer button", "Move")
	s.see("dialog .notice.bad", `no queue "misspelt"`)
	s.fill("to", "target")
	s.confirm("Move", "Moved 2 messages")
	s.wantDepth("queue:source", 5)
	s.wantDepth("queue:target", 2)

	s.click(".tabs a", "Summary")
	s.see(".totals")
	s.click(".heading button", "Suspend")
	s.confirm("Suspend", "source is suspended.")
	s.see("h1 .badge", "Suspended")
	s.see(".notice.warn", "It is suspended")
	s.click(".heading button", "Resume")
	s.seeReport("source delivers again.")
	if call(s, api.GetDestination, ref("queue:source")).Suspended {
		s.t.Error("it is still suspended")
	}
}

func settings(s scene) {
	want := func(want api.Setting) {
		s.t.Helper()
		if got := call(s, api.GetSettings, ref("queue:tuned")).Settings; !slices.Contains(got, want) {
			s.t.Errorf("%+v is not among %+v", want, got)
		}
	}
	call(s, api.ChangeSettings, api.SettingsChange{DestinationRef: ref("queue:tuned.>"), Set: map[string]string{"max_unacked": "7"}})
	s.create("queue:tuned.child", nil)
	s.open("destinations/queue:tuned.child/settings")
	s.see(".origin", "From queue:tuned.>")

	s.create("queue:tuned", nil)
	s.open("destinations/queue:tuned/settings")
	for _, descriptor := range call(s, api.ListDescriptors, api.Paging{}).Items {
		s.see("#setting-" + descriptor.Key)
	}
	s.fill("max_depth", "many")
	s.choose("when_full", "block")
	s.click(".savebar button", "Save")
	s.see(".savebar .notice.bad", "max_depth")
	s.picture("settings")
	s.fill("max_depth", "500")
	s.click(".savebar button", "Save")
	s.seeReport("Saved 2 settings.")
	want(api.Setting{Key: "max_depth", Value: "500", Source: "queue:tuned"})
	want(api.Setting{Key: "when_full", Value: "block", Source: "queue:tuned"})

	s.seeNo(".savebar", "")
	s.fill("max_depth", "1")
	s.click(".savebar button", "Discard")
	s.click("[aria-label='Unset when_full']", "")
	s.click(".savebar button", "Save")
	s.seeReport("Saved 1 setting.")
	want(api.Setting{Key: "max_depth", Value: "500", Source: "queue:tuned"})
	want(api.Setting{Key: "when_full", Value: "reject"})
}

func subscriptions(s scene) {
	session := s.session(client.ClientAck, client.WithClientID(markup))
	selector := "n < 2 OR note = '<i class=planted>'"
	consumer := must(session.NewConsumer(s.context(), client.Topic("prices"), client.WithDurableSubscription(markup), client.WithSelector(selector)))(s.t)
	s.send(session, client.Topic("prices"), 5, "tick")
	must(consumer.Receive(s.context()))(s.t)

	s.open("destinations")
	s.click(".segments label", "Topics")
	s.seeRows(1)
	s.click("tbody a", "prices")
	s.click(".tabs a", "Subscriptions")
	s.click("tbody a", markup)
	s.see("h1", markup, "Durable")
	s.see(".heading p", markup, selector)
	s.click(".tabs a", "Consumers")
	s.seeRows(1)
	s.see("tbody tr", markup, "Has credit")
	s.picture("consumers")
	s.click(".tabs a", "Settings")
	s.see(".notice", "the settings of its topic")
	s.click(".tabs a", "Messages")
	s.click(".segments label", "In process")
	s.seeRows(2)
}

func tenThousandDestinations(s scene) {
	const total, workers = 10_000, 50
	ctx := s.t.Context()
	var creating sync.WaitGroup
	for worker := range workers {
		session := s.session(client.AutoAck)
		creating.Go(func() {
			for i := worker; i < total; i += workers {
				if _, err := session.NewProducer(ctx, client.Queue(fmt.Sprintf("many.%05d", i))); err != nil {
					s.t.Error(err)
					return
				}
			}
		})
	}
	creating.Wait()
	call(s, api.SendMessage, api.NewMessage{DestinationRef: ref("queue:many.07777")})

	s.open("destinations")
	s.seeRows(50)
	s.picture("destinations")
	s.fill("search", "MANY.")
	s.see(".pager", "50 of 10,000, page 1")
	s.click(".pager button", "Next")
	s.see("tbody tr:first-child", "many.00050")
	s.press("[")
	s.see("tbody tr:first-child", "many.00000")
	s.choose("sort", "depth")
	s.see("tbody tr:first-child", "many.07777")
	s.fill("search", "many.0999")
	s.seeRows(10)
	s.do(chromedp.Reload())
	s.seeRows(10)
	s.fill("search", "absent"+markup)
	s.see(".state", "No match", markup)
}
