package workload

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/quoratemq/quorate/jepsen/checker"
	"github.com/quoratemq/quorate/wire/client"
)

// xa is transfers in XA branches, which a manager on another node prepares and commits.
var xa = Workload{Name: "xa", Check: checker.Transfers, start: func(t *application) {
	openBank(t, func(name string) (*process, transactor) {
		p := t.connect(name, client.AutoAck, client.WithConsumerFlowLimit(4))
		return p, &branch{process: p, manager: t.connect(name+"'s manager", client.AutoAck)}
	})
}}

// branch acts as a transaction manager does: it repeats its decision until that is confirmed.
type branch struct {
	*process
	manager *process
	xid     client.XID
}

func (b *branch) begin(id int) error {
	b.xid = client.XID{Format: 1, GlobalID: strconv.Itoa(id), Branch: b.name}
	return b.session.XA().Start(b.alive, b.xid, client.XANew)
}

func (b *branch) end(failure error) error {
	flag := client.XASuccess
	if failure != nil {
		flag = client.XAFail
	}
	if failure = errors.Join(failure, b.session.XA().End(b.alive, b.xid, flag)); failure == nil {
		failure = b.manager.session.XA().Prepare(b.alive, b.xid)
	}
	if failure != nil {
		b.rollBack()
		return errors.New("rolled back: " + failure.Error())
	}
	for {
		err := b.manager.session.XA().Commit(b.alive, b.xid, false)
		switch {
		case err == nil:
			return nil
		case errors.Is(err, client.ErrRolledBack) || errors.Is(err, client.ErrNotFound):
			b.clientError(0, "commit of a prepared branch", err)
			return err
		case !b.pause():
			return fmt.Errorf("%w: %w", client.ErrOutcomeUnknown, err)
		}
	}
}

func (b *branch) rollBack() {
	for {
		err := b.session.XA().Rollback(b.alive, b.xid)
		if err == nil || errors.Is(err, client.ErrNotFound) || errors.Is(err, client.ErrRolledBack) || !b.pause() {
			return
		}
	}
}
