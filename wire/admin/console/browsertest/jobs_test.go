package browsertest

import (
	"time"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

// seeWarning waits for a report that stays until it is dismissed, and dismisses it.
func (p page) seeWarning(report string) {
	p.t.Helper()
	p.see(".toasts .warn", report)
	p.seeNo("dialog", "")
	p.click(".toasts .warn button", "")
}

func purgeTakesWhatItCounted(s scene) {
	session := s.session(client.ClientAck)
	s.create("queue:graveyard", nil)
	s.create("queue:brief", map[string]string{"expiry_destination": "graveyard"})
	die := func(count int32, depth int64) {
		s.send(session, client.Queue("brief"), count, "too late", client.WithTTL(time.Millisecond))
		s.wantDepth("queue:graveyard", depth)
	}
	die(2, 2)
	s.open("dead?queue=graveyard")
	s.see("tbody tr", "queue:briefEXPIRED2")
	die(2, 4)
	s.click("tbody button", "Purge")
	s.see("dialog", "deletes 4 messages")
	s.picture("purge-dead")
	die(50, 54)
	s.confirm("Purge", "Purged 4 messages.")
	s.wantDepth("queue:graveyard", 50)

	s.open("destinations/queue:graveyard")
	s.click(".heading button", "Purge")
	s.see("dialog", "deletes 50 messages")
	s.fill("selector", "n <")
	s.see("dialog .notice.bad", "selector")
	s.see("dialog footer button:disabled", "Purge")
	s.fill("selector", "n < 7")
	s.see("dialog", "deletes 7 messages")
	s.confirm("Purge", "Purged 7 messages.")
}

func cancelAndFullTarget(s scene) {
	const total = 12_500 // more than an outbox takes
	producer := must(s.session(client.AutoAck).NewProducer(s.context(), client.Queue("plenty")))(s.t)
	for n := range int32(total) {
		m := client.NewTextMessage("text")
		m.SetProperty("n", client.IntValue(n))
		must(producer.SendAsync(s.context(), m))(s.t)
	}
	check(s.t, producer.Flush(s.context()))
	s.create("queue:narrow", map[string]string{"max_depth": "5"})
	s.open("destinations/queue:plenty")
	s.click(".heading button", "Move")
	s.fill("to", "narrow")
	s.click("dialog footer button", "Move")
	s.see("dialog .notice", "So far: Moved 5 messages to narrow. Waiting for the target:")
	s.picture("moving")
	s.click("dialog footer button", "Cancel")
	s.seeWarning("Cancelled. Moved 5 messages to narrow. Took back")
	s.wantDepth("queue:plenty", total-5)

	s.click(".heading button", "Move")
	s.fill("to", "narrow")
	s.fill("selector", "n < 100")
	s.click("dialog footer button", "Move")
	s.seeWarning("Moved 0 messages to narrow. Waiting for the target: 95.")
	s.see(".stat", "Outgoing95")
	s.picture("outgoing")
	s.open("destinations/queue:narrow/messages?state=incoming")
	s.see("h1", "95 incoming")
	s.seeRows(50)
	s.picture("incoming")
	s.open("")
	s.see(".stat", "In transfer95")
	s.click(".stat a", "See where")
	s.see("tbody tr", "queue:plentyqueue:narrowmoved95")
	s.picture("transfers")
	s.click("tbody button", "Take back")
	s.click("dialog footer button", "Take back")
	s.seeWarning("Took back 95")
	s.wantDepth("queue:plenty", total-5)
	call(s, api.DeleteDestination, ref("queue:plenty"))
}

func redriveToADeletedSubscription(s scene) {
	session := s.session(client.ClientAck)
	s.create("queue:orphans", nil)
	s.create("topic:closed", map[string]string{"expiry_destination": "orphans"})
	check(s.t, must(session.NewConsumer(s.context(), client.Topic("closed"), client.WithSharedDurableSubscription("former")))(s.t).Close())
	wait.For(s.t, "its consumer to go", func() bool { return call(s, api.GetDestination, ref("topic:closed")).Counts.Consumers == 0 })
	s.send(session, client.Topic("closed"), 1, "too late", client.WithTTL(time.Millisecond))
	s.wantDepth("queue:orphans", 1)
	s.open("dead?queue=orphans")
	s.click("tbody button", "Redrive")
	s.see("dialog", "returns 1 message")
	call(s, api.DeleteDestination, ref(call(s, api.ListDestinations, api.DestinationQuery{Search: api.Search{Search: "former"}}).Items[0].ID))
	s.click("dialog footer button", "Redrive")
	s.seeWarning("Redrove 0 messages. Took back 1")
	s.see("tbody tr", "topic:closedEXPIRED1")
	s.click("tbody button", "Redrive")
	s.see("dialog .notice.warn", "no longer exists")
	s.see("dialog footer button:disabled", "Redrive")
	s.click("dialog footer button", "Cancel")
}
