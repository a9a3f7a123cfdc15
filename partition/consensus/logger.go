package consensus

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

const repeatInterval = time.Minute

// routineErrors are raft's errors that come with an absent peer or an election,
// or that this package reports in its own words.
var routineErrors = map[string]bool{
	"failed to heartbeat to":                    true,
	"failed to appendEntries to":                true,
	"failed to make requestVote RPC":            true,
	"failed to install snapshot":                true,
	"failed to get log":                         true,
	"failed to take snapshot":                   true,
	"peer has newer term, stopping replication": true,
}

// quietLogger lowers raft's routine messages to debug level, and logs each real error at most once a minute.
type quietLogger struct {
	hclog.Logger
	ctx  context.Context // errors are expected once it ends
	last *sync.Map       // when each error message, of which there is a fixed set, was last logged
	// peerOverdue is called when raft's check of its lease finds a voter silent; see instance.extendLease.
	peerOverdue func(node string)
}

func (l quietLogger) With(args ...any) hclog.Logger {
	l.Logger = l.Logger.With(args...)
	return l
}

func (l quietLogger) Debug(msg string, args ...any) {
	l.notice(msg, args)
	l.Trace(msg, args...)
}

func (l quietLogger) notice(msg string, args []any) {
	if msg == "failed to contact" {
		node, _ := args[1].(raft.ServerID)
		l.peerOverdue(string(node))
	}
}

func (l quietLogger) Info(msg string, args ...any) { l.Logger.Debug(msg, args...) }

func (l quietLogger) Warn(msg string, args ...any) {
	if l.notice(msg, args); msg == "failed to contact quorum of nodes, stepping down" {
		l.Logger.Warn(msg, args...)
		return
	}
	l.Logger.Debug(msg, args...)
}

func (l quietLogger) Error(msg string, args ...any) {
	at, logged := l.last.Load(msg)
	if routineErrors[msg] || l.ctx.Err() != nil || logged && time.Since(at.(time.Time)) < repeatInterval {
		l.Trace(msg, args...)
		return
	}
	l.last.Store(msg, time.Now())
	l.Logger.Error(msg, args...)
}
