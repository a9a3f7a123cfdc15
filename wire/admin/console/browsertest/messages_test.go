package browsertest

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	chrome "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/client"
)

func messages(s scene) {
	session, queue := s.session(client.ClientAck), client.Queue("browsed")
	s.send(session, queue, 61, "waiting")
	s.send(session, queue, 2, "later", client.WithDelay(time.Hour))
	must(must(session.NewConsumer(s.context(), queue, client.WithSelector("n = 60")))(s.t).Receive(s.context()))(s.t)

	s.open("destinations/queue:browsed")
	s.see(".notice.warn", "No consumer's selector matches")
	s.click(".tabs a", "Messages")
	s.seeRows(50)
	s.click(".pager button", "Next")
	s.seeRows(10)
	s.see("tbody tr:first-child", "n=50")
	s.fill("selector", "n BETWEEN 5 AND 8")
	s.press(kb.Enter)
	s.seeRows(4)
	s.fill("selector", "n >")
	s.press(kb.Enter)
	s.see(".state.bad", "selector:")
	s.fill("selector", "n >= 0")
	s.click(".segments label", "Scheduled")
	s.seeRows(2)
	s.see("tbody tr", "later", "due")
	s.click(".segments label", "In process")
	s.seeRows(1)
	s.click("tbody button", "waiting")
	s.see("dialog dt", "Held by consumer")
	s.wantDepth("queue:browsed", 63)
}

func bodies(s scene) {
	session := s.session(client.AutoAck)
	marked := client.NewTextMessage(markup + "<script>throw 1</script>")
	marked.CorrelationID, marked.Type = markup, markup
	marked.SetProperty("note", client.StringValue(markup))
	order := client.NewTextMessage(`{"order":9007199254740993,"total":12.50,"lines":[{"item":"<i class=planted>a \"b\", c","gift":true}],"tags":[]}`)
	order.SetProperty("region", client.StringValue("eu"))
	long := "long " + strings.Repeat("é", 100<<10)
	for _, m := range []*client.Message{marked, order, client.NewBytesMessage([]byte("\x00\xffQuorate")), client.NewTextMessage(long)} {
		must(session.Send(s.context(), client.Queue("bodies"), m))(s.t)
	}
	s.open("destinations/queue:bodies/messages")
	s.see("tbody small", "note="+markup)
	s.picture("messages")
	show := func(preview string) {
		s.press(kb.Escape)
		s.seeNo("dialog", "")
		s.click("tbody button", preview)
	}

	show(markup)
	s.see("dialog .body.text", markup+"<script>throw 1</script>")
	s.see("dialog td", markup)
	s.see("dialog dl div", "Correlation ID"+markup, "Type"+markup)
	s.click("dialog .segments label", "Hex")
	s.see("dialog .body.hex", "000000  22 27 3e 3c 69")

	show(`{"order"`)
	s.see("dialog .body.json", `{
  "order": 9007199254740993,
  "total": 12.50,
  "lines": [
    {
      "item": "<i class=planted>a \"b\", c",
      "gift": true
    }
  ],
  "tags": []
}`)
	s.picture("message")

	show("00 ff 51")
	s.see("dialog .body.hex", "00 ff 51 75 6f 72 61 74 65", "..Quorate")

	show("long é")
	s.see("dialog .notice", "the first 128 KiB of 200 KiB")
	downloads := s.t.TempDir()
	must(chromedp.CallBrowser(s.ctx, chrome.SetDownloadBehavior, chrome.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: downloads}))(s.t)
	s.click("dialog button", "Download")
	wait.For(s.t, "the whole body in a file", func() bool {
		files := must(filepath.Glob(filepath.Join(downloads, "message-*.txt")))(s.t)
		return len(files) == 1 && string(must(os.ReadFile(files[0]))(s.t)) == long
	})
	s.press(kb.Escape)
	s.seeReport("Downloaded 200 KiB.")
}

func deadMessages(s scene) {
	session := s.session(client.ClientAck)
	s.send(session, client.Queue("stale"), 2, "too late", client.WithTTL(time.Millisecond))
	s.send(session, client.Queue("refused"), 3, "bad input")
	consumer := must(session.NewConsumer(s.context(), client.Queue("refused")))(s.t)
	for range 3 {
		check(s.t, must(consumer.Receive(s.context()))(s.t).DeadLetter(s.context()))
	}
	check(s.t, consumer.Close())
	s.wantDepth("queue:mq.sys.dmq", 5)

	s.open("")
	s.click(".stat a", "See why")
	s.see("tbody tr", "queue:refusedUNDELIVERABLE3", "queue:staleEXPIRED2")
	s.picture("dead")
	s.click("tr[data-key*=refused] a", "View")
	s.see("h1", "mq.sys.dmq")
	s.seeRows(3)
	s.open("dead")
	s.click("tr[data-key*=refused] button", "Redrive")
	s.confirm("Redrive", "Redrove 3 messages.")
	s.wantDepth("queue:refused", 3)
	s.seeRows(1)
	s.click("tr[data-key*=stale] button", "Purge")
	s.confirm("Purge", "Purged 2 messages.")
	s.see(".state", "No dead messages")
	s.wantDepth("queue:mq.sys.dmq", 0)
	s.fill("queue", "elsewhere")
	s.press(kb.Enter)
	s.see(".state.bad", `no queue "elsewhere"`)
}
