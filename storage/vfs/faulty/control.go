package faulty

import (
	"encoding/json"
	"os"
	"path/filepath"
	"time"
)

// Variable names, in a node's environment, the Control that the node obeys.
const Variable = "QUORATE_FAULTS"

// Control is a directory through which a test and a node talk. Orders are files, so they reach a node that is paused,
// and survive its restarts.
type Control string

// Orders is what a test wants of a node.
type Orders struct {
	Disk Condition
	// Skew is added to the node's wall clock.
	Skew time.Duration
	// SmallFiles makes snapshots and compactions happen after kilobytes, not megabytes. It is read only at start.
	SmallFiles bool
	// ReportRequest, when it changes, asks for a Report.
	ReportRequest int
}

// Report is a node's answer to a ReportRequest.
type Report struct {
	Request  int
	Replicas []Replica
}

// Replica is the state of one running replica.
type Replica struct {
	Group   string
	Applied uint64
	Digest  string
	// Unfinished counts the transactions that are prepared, or decided and not forgotten.
	Unfinished int
}

// Journals returns the directory for the journals of the node's Disk.
func (c Control) Journals() string { return filepath.Join(string(c), "journals") }

// Order replaces the orders.
func (c Control) Order(o Orders) error { return publish(c, "orders", o) }

// Orders returns the latest orders.
func (c Control) Orders() (Orders, error) { return read[Orders](c, "orders") }

// WriteReport replaces the report.
func (c Control) WriteReport(r Report) error { return publish(c, "report", r) }

// ReadReport returns the latest report.
func (c Control) ReadReport() (Report, error) { return read[Report](c, "report") }

func publish(c Control, name string, document any) error {
	path := filepath.Join(string(c), name)
	data, err := json.Marshal(document)
	if err == nil {
		err = os.WriteFile(path+".new", data, 0o600)
	}
	if err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func read[T Orders | Report](c Control, name string) (document T, _ error) {
	data, err := os.ReadFile(filepath.Join(string(c), name))
	if err == nil {
		err = json.Unmarshal(data, &document)
	}
	return document, err
}
