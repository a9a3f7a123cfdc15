package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/cmd/quorate/internal/messaging"
	"github.com/quoratemq/quorate/cmd/quorate/loadgen"
)

func TestBench(t *testing.T) {
	_, c := startOne(t)
	measure := func(flags string) (report messaging.BenchReport) {
		t.Helper()
		if err := json.Unmarshal([]byte(c.ok("", strings.Fields("bench --json "+flags)...)), &report); err != nil {
			t.Fatal(err)
		}
		for _, l := range []loadgen.Latencies{report.Confirm, report.EndToEnd} {
			if l.P50 <= 0 || l.P50 > l.P99 || l.P99 > l.Max || l.Max > report.Seconds*1000 {
				t.Errorf("%s: latencies %+v in %v s", flags, l, report.Seconds)
			}
		}
		if left := c.counts(report.Queue); left.Ready+left.InProcess != 0 {
			t.Errorf("%s: left %+v", flags, left)
		}
		return report
	}

	if r := measure("--count 1001 --producers 3 --consumers 2 --size 100 --window 10"); r.Messages != 1001 || r.Size != 100 {
		t.Errorf("got %+v", r)
	}
	if r := measure("--count 21 --rate 100 --producers 2"); r.Messages != 21 || r.Seconds < 0.2 {
		t.Errorf("the rate was not held: %+v", r)
	}
	if r := measure("--duration 500ms --window 1"); r.Messages == 0 || r.Seconds < 0.5 {
		t.Errorf("the duration was not held: %+v", r)
	}
	if got := c.ok("", "bench", "--count", "10"); !strings.Contains(got, "messages/s end to end") || !strings.Contains(got, "p99") {
		t.Errorf("printed:\n%s", got)
	}
}
