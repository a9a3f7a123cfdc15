package state

import (
	"fmt"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
)

type modelTx struct {
	id               TxID
	conn             *modelConn
	work             []*modelMessage
	sends            []modelSend
	acks             int
	doomed, prepared bool
	cause            Status
	coordinator      uint32
	driver           modelDriver
}

// modelDriver is who should take the next step, and since when.
type modelDriver struct{ client, epoch, since uint64 }

type modelCommit struct {
	Commit
	epoch, at uint64
}

type modelDecision struct {
	Branch
	driver modelDriver
}

type modelRefusal struct {
	tx TxID
	at uint64
}

// modelGlobal is an XA transaction. Its outcome is InDoubt until it has one.
type modelGlobal struct {
	xid                      string
	branches                 []Branch
	prepared, failed, untold bool
	outcome                  Status
	at                       uint64
}

func (m *model) driver(l *modelConn) modelDriver {
	return modelDriver{client: l.client.id, epoch: l.client.epoch, since: m.cleanups}
}

func (m *model) open(l *modelConn, serial uint64) *modelTx {
	tx := find(m.transactions, func(tx *modelTx) bool { return tx.conn == l && tx.id.Serial == serial && !tx.prepared })
	if tx == nil && serial != 0 {
		tx = &modelTx{id: TxID{l.client.id, serial}, conn: l}
		m.transactions = append(m.transactions, tx)
	}
	return tx
}

func (m *model) prepared(id TxID) *modelTx {
	return find(m.transactions, func(tx *modelTx) bool { return tx.id == id && tx.prepared })
}

func (m *model) finish(tx *modelTx, how Disposition) {
	if tx == nil {
		return
	}
	m.transactions = without(m.transactions, tx)
	if how == Failed && tx.acks > 1 {
		how = FailedTogether
	}
	for _, x := range tx.work {
		if x.phase == acknowledged {
			m.end(x, how)
		} else {
			x.phase = ended
		}
	}
	for _, send := range tx.sends {
		if how == Consumed {
			m.complete(send)
		}
	}
}

func (m *model) commit(l *modelConn, tx *modelTx, c Commit) {
	m.finish(tx, Consumed)
	me := l.client
	me.commits = where(me.commits, func(x modelCommit) bool { return x.epoch != me.epoch || x.Slot != c.Slot })
	me.commits = append(me.commits, modelCommit{Commit: c, epoch: me.epoch, at: m.cleanups})
}

func (m *model) forget(id TxID) {
	m.decisions = where(m.decisions, func(d modelDecision) bool { return d.Tx != id })
}

func (m *model) decide(l *modelConn, b Branch) {
	m.forget(b.Tx)
	m.decisions = append(m.decisions, modelDecision{Branch: b, driver: m.driver(l)})
}

func (m *model) refused(id TxID) bool {
	return slices.ContainsFunc(m.refusals, func(r modelRefusal) bool { return r.tx == id && m.cleanups < r.at+120 })
}

func (m *model) enlisted(id TxID) bool {
	return slices.ContainsFunc(m.globals, func(g *modelGlobal) bool {
		return g.outcome == InDoubt && slices.ContainsFunc(g.branches, func(b Branch) bool { return b.Tx == id })
	})
}

func (m *model) transact(l *modelConn, command Command) Status {
	switch c := command.(type) {
	case *Commit:
		tx := m.open(l, c.Serial)
		if tx.doomed {
			m.finish(tx, Interrupted)
			return RolledBack
		}
		m.commit(l, tx, *c)
	case *Prepare:
		tx := m.open(l, c.Serial)
		if tx.doomed || m.refused(tx.id) || m.prepared(tx.id) != nil {
			m.finish(tx, Interrupted)
			return RolledBack
		}
		tx.prepared, tx.coordinator, tx.driver = true, c.Coordinator, m.driver(l)
	case *Decide:
		tx := m.prepared(TxID{l.client.id, c.Serial})
		if tx == nil {
			return RolledBack
		}
		m.commit(l, tx, c.Commit)
		m.decide(l, Branch{Tx: tx.id, Participants: c.Others})
	case *Finish:
		m.finish(m.prepared(c.Tx), c.Acks)
	case *Forget:
		m.forget(c.Tx)
	case *Resolve:
		if slices.ContainsFunc(m.decisions, func(d modelDecision) bool { return d.Tx == c.Tx }) {
			return OK
		} else if m.enlisted(c.Tx) {
			return InDoubt
		}
		m.finish(m.prepared(c.Tx), Interrupted)
		m.refusals = append(m.refusals, modelRefusal{tx: c.Tx, at: m.cleanups})
		return RolledBack
	case *Verify:
		if m.prepared(TxID{l.client.id, c.Serial}) != nil {
			return InDoubt
		} else if !slices.ContainsFunc(l.client.commits, func(x modelCommit) bool { return x.Serial == c.Serial }) {
			return NoTransaction
		}
	case *Enlist:
		return m.enlist(TxID{l.client.id, c.Serial}, c)
	default:
		panic(fmt.Sprintf("the model does not know %T", command))
	}
	return OK
}

func (m *model) decideSend(l *modelConn, c *DecideSend) Result {
	tx, status := m.prepared(TxID{l.client.id, c.Serial}), OK
	if tx == nil || c.Refused {
		status = RolledBack
	}
	repeat := false
	if c.Numbering.Sequence != 0 {
		status, repeat = m.once(l, topicNamed(c.Pattern), c.Numbering, func() Status { return status })
	}
	if status == OK && !repeat {
		if m.finish(tx, Consumed); len(c.Others) > 0 {
			m.decide(l, Branch{Tx: tx.id, Participants: c.Others})
		}
		return Result{}
	}
	if m.finish(tx, Interrupted); status != OK {
		return Result{Status: status}
	}
	var unfinished []Branch
	for _, d := range m.decisions {
		if d.Tx.Connection == l.client.id && d.driver.epoch != l.client.epoch {
			unfinished = append(unfinished, d.Branch)
		}
	}
	slices.SortFunc(unfinished, func(a, b Branch) int { return a.Tx.Compare(b.Tx) })
	return Result{Data: encodeBranches(unfinished)}
}

func (m *model) global(xid string) *modelGlobal {
	return find(m.globals, func(g *modelGlobal) bool { return g.xid == xid })
}

func (m *model) enlist(id TxID, c *Enlist) Status {
	g := m.global(c.XID)
	switch {
	case m.enlisted(id):
		return Malformed
	case g != nil && g.untold:
		return RolledBack
	case g == nil || g.outcome != InDoubt:
		fresh := &modelGlobal{xid: c.XID, outcome: InDoubt}
		g, m.globals = fresh, append(without(m.globals, g), fresh)
	case g.prepared:
		return OutOfOrder
	}
	if g.at = m.cleanups; m.refused(id) {
		g.failed = true
		return RolledBack
	}
	g.branches, g.failed = append(g.branches, Branch{Tx: id, Participants: c.Participants}), g.failed || c.RollbackOnly
	return OK
}

func (m *model) conclude(l *modelConn, c *Conclude) Result {
	g := m.global(c.XID)
	if g == nil {
		return Result{Status: NoTransaction}
	}
	if g.outcome != InDoubt {
		if g.untold && c.Step != StepVerify {
			g.untold, g.at = false, m.cleanups
		}
		if open := m.unfinished(g); len(open) > 0 {
			return Result{Status: g.outcome, Data: encodeBranches(open)}
		}
		return Result{Status: g.outcome}
	}
	outcomes := map[Step]Status{
		StepCheck: InDoubt, StepPrepare: InDoubt, StepCommit: OutOfOrder,
		StepCommitOnePhase: OK, StepRollback: RolledBack, StepVerify: RolledBack,
	}
	if g.prepared {
		outcomes[StepCommit], outcomes[StepVerify] = OK, InDoubt
	}
	status := outcomes[c.Step]
	if g.failed {
		status = RolledBack
	}
	if status != OK && status != RolledBack {
		g.prepared = g.prepared || c.Step == StepPrepare
		return Result{Status: status}
	}
	g.outcome, g.untold, g.at = status, c.Step == StepVerify, m.cleanups
	for _, b := range g.branches {
		if status == OK && len(b.Participants) > 0 {
			m.decide(l, b)
		}
	}
	return Result{Status: status, Data: encodeBranches(g.branches)}
}

func (m *model) unfinished(g *modelGlobal) []Branch {
	return where(g.branches, func(b Branch) bool {
		return g.outcome != OK || slices.ContainsFunc(m.decisions, func(d modelDecision) bool { return d.Tx == b.Tx })
	})
}

func (m *model) listPrepared() Result {
	var xids []string
	for _, g := range m.globals {
		if g.prepared && g.outcome == InDoubt {
			xids = append(xids, g.xid)
		}
	}
	slices.Sort(xids)
	return Result{Data: codec.AppendList(nil, xids, codec.AppendString)}
}

func (m *model) cleanupTransactions() {
	for _, g := range slices.Clone(m.globals) {
		g.branches = m.unfinished(g)
		switch age := m.cleanups - g.at; {
		case g.outcome == InDoubt:
			if !g.prepared && age >= 20 {
				g.outcome, g.untold, g.at = RolledBack, true, m.cleanups
			}
		case age >= 120 || age >= 20 && !g.untold:
			m.globals = without(m.globals, g)
		}
	}
}

func (m *model) abandoned() (doubts []InDoubtTx, committed []Branch) {
	left := func(d modelDriver) bool {
		return m.cleanups >= d.since+3 ||
			find(m.conns, func(l *modelConn) bool { return l.client.id == d.client && l.client.epoch == d.epoch }) == nil
	}
	for _, tx := range m.transactions {
		if tx.prepared && left(tx.driver) {
			doubts = append(doubts, InDoubtTx{Tx: tx.id, Coordinator: tx.coordinator})
		}
	}
	for _, d := range m.decisions {
		if left(d.driver) {
			committed = append(committed, d.Branch)
		}
	}
	slices.SortFunc(doubts, func(a, b InDoubtTx) int { return a.Tx.Compare(b.Tx) })
	slices.SortFunc(committed, func(a, b Branch) int { return a.Tx.Compare(b.Tx) })
	return doubts, committed
}
