package session

import (
	"errors"
	"fmt"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/memory"
)

// errMustWait is not a refusal. It says that a send has to wait for the memory in its wants.
var errMustWait = errors.New("the send must wait for memory")

// sendMemory is what a send has of the node's budget on its way to the pipeline.
type sendMemory struct {
	// charge lasts until the answer. So does more, which a send has if its reservation was too small.
	charge, more charge
	wants        want
	admitted     bool
	// ownsBody says that the body was read into reserved memory, which the commands may then use.
	ownsBody bool
}

// sizeOfCopies returns about how much memory the commands of a send will take.
func sizeOfCopies(m *message.Message, targets []target) (size int) {
	const fixedFields = 96
	whole, commands := m.HeadSize()+len(m.Body), 1+len(m.Body)/state.ChunkSize
	for i := range targets {
		if size += whole + commands*(commandOverhead+fixedFields+len(targets[i].name.Name)); targets[i].settings.Compress {
			size += len(m.Body)
		}
	}
	return size
}

// admit gets the memory for a send's commands, before they are encoded. tx is the transaction that will keep them, if any.
func (in *intake) admit(o *outgoing, to message.Destination, targets []target, tx *Transaction) error {
	if o.admitted || len(targets) == 0 {
		return nil
	}
	m := o.Message
	w := want{size: sizeOfCopies(m, targets), inTransaction: tx != nil, resent: o.ResentSince != 0}
	if o.ownsBody = in.reserved.size > 0 && len(targets) == 1; o.ownsBody {
		w.size += cap(m.Body) - len(m.Body)
	}
	switch node := in.pipe.node; {
	case tx != nil:
		if int64(tx.size+len(targets)*len(m.Body)) > node.TransactionMaxBytes {
			return transactionSizeError(node.TransactionMaxBytes)
		}
	case in.reserved.size == 0:
		in.chooseShare(&w, to, &targets[0])
	case in.refusedIn != nil:
		return in.deadlockError(in.refusedIn, w.resent)
	case w.size <= in.reserved.size+memory.Small:
		// The reservation becomes the charge, with the little that the commands add.
		o.charge, in.reserved = in.reserved, charge{}
		surplus := o.charge.size - w.size
		in.release(charge{o.charge.holder, max(surplus, 0)})
		if surplus < 0 {
			o.charge.holder.Force(-surplus)
			in.record(o.charge.holder, -surplus)
		}
		o.charge.size, o.admitted = w.size, true
		return nil
	default:
		// It must not wait at its share, of which it has a part already.
		o.more, in.reserved = in.reserved, charge{}
		w.size -= o.more.size
	}
	o.admitted = true
	if o.charge = in.try(w); o.charge.size > 0 {
		return nil
	}
	// Transactions that each hold memory and wait for more would wait for each other.
	if budget := in.pipe.node.Memory; tx != nil && (in.transactions.Held() > memory.Small || int64(w.size) > budget.Cap(memory.Transactions)) {
		return transactionMemoryError(budget)
	}
	o.wants = w
	return errMustWait
}

// releaseAfter moves a send's memory into a Done, which releases it and then calls done.
func (in *intake) releaseAfter(s *sendMemory, done Done) Done {
	first, second := s.charge, s.more
	s.charge, s.more = charge{}, charge{}
	return func(err error) {
		in.release(first)
		in.release(second)
		done(err)
	}
}

// finishSend releases what a send has not passed on, as when it was refused.
func (in *intake) finishSend(s *sendMemory) {
	in.release(s.charge)
	in.release(s.more)
	in.pipe.backlog.shrink(0) // it may have been paused for this send alone
}

func transactionSizeError(limit int64) error {
	return fmt.Errorf("%w: a transaction may hold %s (transaction_max_bytes)", ErrFull, settings.FormatSize(limit))
}

func transactionMemoryError(budget *memory.Budget) error {
	return fmt.Errorf("%w: a node's open transactions may hold %d MiB (transaction_memory, within memory_budget), and one connection must leave a part to others",
		ErrFull, budget.Cap(memory.Transactions)>>20)
}
