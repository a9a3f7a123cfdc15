package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/wire/client"
)

func testListenReload(t *testing.T, address string) {
	l := prepareListen(t, address)
	a, b := l.queue+".a", l.queue+".b"
	entry := func(queue, more string) string {
		return fmt.Sprintf("[[listener]]\ndestination = %q\nfactory = 'ours'\n%s\n", queue, more)
	}
	factory := fmt.Sprintf("\xef\xbb\xbf[factory.ours]\r\nimqAddressList = [%q]\nimqPingInterval = 5\n", address)
	reloads := 0
	reload := func(entries ...string) {
		t.Helper()
		l.write("l.toml", factory+strings.Join(entries, ""))
		l.Signal(syscall.SIGHUP)
		reloads++
		l.awaitLog("reloaded", reloads)
	}
	l.write("answer", "beside the file")
	l.write("l.toml", factory+entry(a, "exec = 'cat answer'"))
	l.Process = runner{t, harness.Loopback(harness.ReservePorts(t))}.spawn(harness.Command{
		Args: []string{"listen", "--config", filepath.Join(l.dir, "l.toml")},
	})
	l.wantReply(a, "", "beside the file")

	gated := "exec = '" + gatedScript + "'"
	reload(entry(a, "exec = 'cat answer'"), entry(b, gated))
	l.send(b, new(client.Message))
	l.send(b, new(client.Message))
	l.awaitLog("begun", 1)
	reload(entry(a, "exec = 'cat answer'"), entry(b, gated+"\nworkers = 2"))
	l.awaitLog("begun", 2)
	l.write("go", "")
	if strings.Contains(l.Stderr(), "stopped") {
		t.Errorf("adding and resizing stopped a listener: %s", l.Stderr())
	}

	l.write("l.toml", factory+entry(a, "exec = 'cat'\nworkers = 0"))
	l.Signal(syscall.SIGHUP)
	l.awaitLog("stays as it was", 1)
	l.write("l.toml", factory+entry(a, "exec = 'cat'")+"[pool]\nunused = 1")
	l.Signal(syscall.SIGHUP)
	l.awaitLog("needs a restart", 1)
	l.wantReply(a, "", "beside the file")

	reload(entry(a, "exec = 'echo changed'"), entry(b, gated+"\nstopped = true"))
	l.wantReply(a, "", "changed\n")
	l.send(b, client.NewTextMessage("waits"))
	reload(entry(b, gated+"\nstopped = true"))
	l.send(a, client.NewTextMessage("waits"))
	l.receive(a)
	l.receive(b)
	reload(entry(b, gated))
	l.wantReply(b, "back", "back")
	l.stop()
}
