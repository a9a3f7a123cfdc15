package messaging

import (
	"encoding/json"
	"testing"
)

func TestBenchReportKeepsItsFieldsInOrder(t *testing.T) {
	const latencies = `{"p50":0,"p90":0,"p99":0,"p99_9":0,"max":0}`
	const want = `{"queue":"","messages":0,"size":0,"producers":0,"consumers":0,"window":0,"seconds":0,` +
		`"messages_per_second":0,"confirm_ms":` + latencies + `,"end_to_end_ms":` + latencies + `}`
	if got, err := json.Marshal(BenchReport{}); err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}
