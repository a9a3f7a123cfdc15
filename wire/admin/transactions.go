package admin

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"

	"github.com/quoratemq/quorate/cluster/inspect"
	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/openmq/packet"
	"github.com/quoratemq/quorate/wire/session"
)

func transactionID(id state.TxID) string {
	return fmt.Sprintf("%s-%x", connectionID(id.Connection), id.Serial)
}

// globalID is a short name for a stored XID.
func globalID(stored string) string {
	sum := sha256.Sum256([]byte(stored))
	return fmt.Sprintf("xa-%x", sum[:10])
}

func xidText(xid session.XID) string {
	if parts, err := packet.ParseXID([]byte(xid)); err == nil {
		return fmt.Sprintf("%d:%x:%x", parts.Format, parts.Global, parts.Branch)
	}
	return fmt.Sprintf("%x", string(xid))
}

// ownTransactions lists the open transactions of this node's clients.
func (s *clientRoutes) ownTransactions(context.Context, rpc.None) (open []api.Transaction, _ error) {
	for _, c := range s.broker.Connections() {
		for _, tx := range c.Transactions {
			open = append(open, api.Transaction{
				ID: transactionID(state.TxID{Connection: c.ID, Serial: uint64(tx.ID)}), State: api.TransactionOpen, XID: xidText(tx.XID),
				User: c.User, Connection: connectionID(c.ID), Node: s.Node.Name(), Partitions: []uint32{},
				Since: timeOf(tx.Began.UnixMilli()), Sends: tx.Sends, Acknowledgements: tx.Acknowledgements,
			})
		}
	}
	slices.SortFunc(open, func(a, b api.Transaction) int { return a.Since.Compare(b.Since) })
	return open[:min(len(open), partition.MaxTransactions)], nil
}

// joinParts makes one document of all that the partitions hold of each transaction.
func joinParts(parts []inspect.Transaction) map[string]*api.Transaction {
	joined, owners := map[string]*api.Transaction{}, map[state.TxID]string{}
	for _, part := range parts {
		if part.XID == "" {
			continue
		}
		user, xid := session.SplitXID(part.XID)
		tx := &api.Transaction{
			ID: globalID(part.XID), State: api.TransactionEnded, XID: xidText(xid), User: user, Partitions: []uint32{}, Since: timeOf(part.Since),
		}
		if joined[tx.ID] = tx; part.Stage == state.StageXAPrepared {
			tx.State = api.TransactionPrepared
		}
		for _, branch := range part.Branches {
			owners[branch], tx.Connection = tx.ID, connectionID(branch.Connection)
		}
	}
	for _, part := range parts {
		if part.XID != "" {
			continue
		}
		id := cmp.Or(owners[part.Tx], transactionID(part.Tx))
		if joined[id] == nil {
			joined[id] = &api.Transaction{ID: id, State: api.TransactionPrepared, Connection: connectionID(part.Tx.Connection), Since: timeOf(part.Since)}
		}
		tx := joined[id]
		if part.Stage == state.StageCommitting {
			tx.State = api.TransactionCommitting
		}
		tx.Partitions = slices.Compact(slices.Sorted(slices.Values(append(tx.Partitions, part.Partition))))
		tx.Sends, tx.Acknowledgements, tx.Stuck = tx.Sends+part.Sends, tx.Acknowledgements+part.Acks, tx.Stuck || part.Stuck
	}
	return joined
}

func (s *clientRoutes) listTransactions(c *Call, q api.Search) (api.Page[api.Transaction], error) {
	open, warnings := askAll(c, s.Peers, askOpenTransactions, rpc.None{})
	ctx, cancel := context.WithTimeout(c, peerTimeout)
	defer cancel()
	parts, err := s.Inspector.Transactions(ctx)
	if err != nil {
		warnings = append(warnings, err.Error())
	}
	joined := joinParts(parts)
	all := slices.DeleteFunc(slices.Concat(open...), func(tx api.Transaction) bool { return joined[tx.ID] != nil })
	for _, tx := range joined {
		all = append(all, *tx)
	}
	all = slices.DeleteFunc(all, func(tx api.Transaction) bool {
		return !found(q.Search, tx.ID, tx.XID, tx.State, tx.User, tx.Connection)
	})
	page, err := PageOf(all, q.Paging, func(tx *api.Transaction) string { return fmt.Sprintf("%016x%s", max(tx.Since.UnixMilli(), 0), tx.ID) })
	page.Warnings = warnings
	return page, err
}

func (s *clientRoutes) forceTransaction(c *Call, r api.ForcedOutcome) error {
	if r.Outcome != "commit" && r.Outcome != "rollback" {
		return refuse(http.StatusBadRequest, "outcome: %.32q is neither commit nor rollback", r.Outcome)
	}
	c.Note("outcome", r.Outcome)
	return s.finishTransaction(c, r.ID, r.Outcome == "commit", true)
}

func (s *clientRoutes) finishTransaction(c *Call, id string, commit, force bool) error {
	parts, err := s.Inspector.Transactions(c)
	i := slices.IndexFunc(parts, func(part inspect.Transaction) bool { return part.XID != "" && globalID(part.XID) == id })
	switch {
	case i < 0 && err != nil:
		return err
	case i < 0:
		return refuse(http.StatusNotFound, "there is no ended or prepared XA transaction %.80q; closing its connection rolls an open one back", id)
	case commit && parts[i].Stage != state.StageXAPrepared:
		return refuse(http.StatusConflict, "its transaction manager has not prepared it, so it can only be rolled back")
	}
	_, xid := session.SplitXID(parts[i].XID)
	c.Note("xid", xidText(xid))
	if s.checkFinish != nil {
		if err := s.checkFinish(c, xid, force); err != nil {
			return refuse(http.StatusConflict, "%v", err)
		}
	}
	return s.Jobs.FinishXA(c, parts[i].XID, commit)
}
