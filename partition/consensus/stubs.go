package consensus

import (
	"errors"
	"fmt"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/quoratemq/quorate/partition/memory"
)

// hashicorp/raft bounds what it reads from the log in entries, not in bytes. It queues up to 2,048 for the Machine,
// and keeps 16 for each peer for as long as that is away. But it never looks into a command. So it gets stubs, which
// are commands without their data, and the applier and the transport each load what they are about to use.

// stubMark is a stub's Extensions. No entry in the log has any.
var stubMark = []byte{0}

// commandRun is the latest consecutive entries that are all commands of one term. Their stubs take no read.
type commandRun struct {
	mu                sync.Mutex
	first, last, term uint64 // zero if there is none
}

func (r *commandRun) appended(entries []*raft.Log) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, entry := range entries {
		if entry.Type != raft.LogCommand {
			continue
		}
		if entry.Term != r.term || entry.Index != r.last+1 {
			r.first, r.term = entry.Index, entry.Term
		}
		r.last = entry.Index
	}
}

// deleting is called before a prefix or a suffix of the log, which ends at last, is deleted.
func (r *commandRun) deleting(last uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.first = max(r.first, last+1); r.first > r.last {
		r.first, r.last, r.term = 0, 0, 0
	}
}

func (r *commandRun) termOf(index uint64) (term uint64, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.term, r.term != 0 && r.first <= index && index <= r.last
}

// GetLog gives a stub for a command.
func (l *guardedLog) GetLog(index uint64, entry *raft.Log) error {
	term, known := l.run.termOf(index)
	if !known {
		if err := l.read(index, entry); err != nil || entry.Type != raft.LogCommand {
			return err
		}
		term = entry.Term
	}
	*entry = raft.Log{Index: index, Term: term, Type: raft.LogCommand, Extensions: stubMark}
	return nil
}

// load returns the entry that a stub stands for, and any other entry as it is. It fails if the log no longer has it.
func (l *guardedLog) load(stub *raft.Log) (*raft.Log, error) {
	if len(stub.Extensions) == 0 {
		return stub, nil
	}
	entry := new(raft.Log)
	err := l.read(stub.Index, entry)
	if err == nil && entry.Term != stub.Term {
		err = errors.New("it was replaced")
	}
	if err != nil {
		return nil, fmt.Errorf("read log entry %d: %w", stub.Index, err)
	}
	return entry, nil
}

// loadAppend loads the entries that fit in one append, and counts their data in holder. It does not wait for memory,
// because commits are what frees it. While it is tight, appends are short.
func (l *guardedLog) loadAppend(stubs []*raft.Log, holder *memory.Holder) (entries []*raft.Log, size int, _ error) {
	for _, stub := range stubs {
		if size >= memory.Small && l.group.config.Memory.Tight(memory.Proposals) {
			break
		}
		entry, err := l.load(stub)
		if err != nil {
			return nil, size, err
		}
		if size > 0 && size+len(entry.Data) > maxAppendBytes {
			break
		}
		holder.Force(len(entry.Data))
		entries, size = append(entries, entry), size+len(entry.Data)
	}
	return entries, size, nil
}
