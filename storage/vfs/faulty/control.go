package faulty

import (
	"encoding/json"
	"os"
	"path/filepath"
	"time"
)

// Variable names, in a node's environment, the Control that the node obeys.
const Variable = "QUORATE_FAULTS"

// Control is a directory through which a test and a node talk. Being files, the
// orders reach a node that is paused, and outlast its restarts.
type Control string

// Orders is what a test wants of a node.
type Orders struct {
	Disk Condition
	// Skew is added to the node's wall clock.
	Skew time.Duration
	// SmallFiles has kilobytes bring about the snapshots and compactions that otherwise take megabytes. It counts at start.
	SmallFiles bool
	// Survey, when it changes, asks for Findings.
	Survey int
}

// Findings is a node's answer to a survey.
type Findings struct {
	Survey   int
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

// Report replaces the findings.
func (c Control) Report(f Findings) error { return publish(c, "findings", f) }

// Findings returns the latest findings.
func (c Control) Findings() (Findings, error) { return read[Findings](c, "findings") }

func publish[T Orders | Findings](c Control, name string, document T) error {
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

func read[T Orders | Findings](c Control, name string) (document T, _ error) {
	data, err := os.ReadFile(filepath.Join(string(c), name))
	if err != nil {
		return document, err
	}
	err = json.Unmarshal(data, &document)
	return document, err
}
