package workload

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/samber/lo"

	"github.com/quoratemq/quorate/jepsen/checker"
	"github.com/quoratemq/quorate/jepsen/history"
	"github.com/quoratemq/quorate/wire/client"
)

// A bank's accounts are queues, which fall into different partitions since they
// are made one after another. Its coins are messages.
const (
	accounts        = 3
	coinsPerAccount = 10
	coinWorth       = 100

	// shortCommitTimeout is how long a teller waits for half of its commits, so that outages leave some outcomes
	// unknown.
	shortCommitTimeout = 500 * time.Millisecond
	// coinWait bounds the wait for a coin, all of which the other teller may have.
	coinWait = 5 * time.Second
)

var errChosenRollback = errors.New("the teller chose to roll back")

// transfers moves coins between accounts in local transactions.
var transfers = Workload{Name: "transfers", Check: checker.Transfers, start: func(t *application) {
	openBank(t, func(name string) (*process, transactor) {
		p := t.connect(name, client.Transacted, client.WithConsumerFlowLimit(4))
		return p, local{p}
	})
}}

// transactor is a way to run transactions.
type transactor interface {
	begin(id int) error
	// end commits unless failure is set, and returns the outcome that the teller sees.
	end(failure error) error
}

type local struct{ *process }

func (local) begin(int) error { return nil }

func (l local) end(failure error) error {
	if failure != nil {
		_ = l.session.Rollback(l.alive) // it happens even if the wait fails
		return errors.New("rolled back: " + failure.Error())
	}
	ctx, cancel := context.WithTimeout(l.alive, shortCommitTimeout)
	defer cancel()
	if l.oneIn(2) {
		ctx = l.alive
	}
	err := l.session.Commit(ctx)
	if err != nil && !errors.Is(err, client.ErrRolledBack) && !errors.Is(err, client.ErrOutcomeUnknown) {
		l.clientError(0, "commit", err)
	}
	return err
}

// teller has a producer and a consumer for every account.
type teller struct {
	*process
	transactor transactor
	lastCommit time.Duration
	producers  [accounts]*client.Producer
	consumers  [accounts]*client.Consumer
}

func (t *application) account(i int) string { return t.name + ".account" + strconv.Itoa(i) }

func openBank(t *application, newTeller func(name string) (*process, transactor)) {
	for n := range 2 {
		var teller teller
		teller.process, teller.transactor = newTeller("teller" + strconv.Itoa(n))
		for i := range accounts {
			teller.producers[i] = teller.newProducer(client.Queue(t.account(i)))
			teller.consumers[i] = teller.newConsumer(client.Queue(t.account(i)))
		}
		t.goProduce(func() {
			for n == 0 && !teller.transact(teller.deposit) && teller.pause() {
				continue
			}
			for teller.step() {
				teller.transact(teller.transfer)
			}
			t.consumers.Go(teller.withdrawAll)
		})
	}
}

// transact runs work in a transaction, records what that did, and reports whether it is known to have committed.
func (t *teller) transact(work func() ([]history.Op, error)) bool {
	id := t.nextNumber()
	if t.transactor.begin(id) != nil {
		return false
	}
	ops, failure := work()
	for i := range ops {
		ops[i].Transaction = id
	}
	select {
	case t.committing <- t.lastCommit:
	default:
	}
	began := time.Now()
	err := t.transactor.end(failure)
	if err == nil {
		t.lastCommit = time.Since(began)
	}
	t.end(err, ops...)
	return err == nil
}

// pay sends a new coin. Its record counts even after an error, which makes the transaction roll back.
func (t *teller) pay(ops []history.Op, account, amount int) ([]history.Op, error) {
	out := t.nextMessage("", t.account(account))
	out.Amount = amount
	out.message.SetProperty(amountProperty, client.IntValue(int32(amount)))
	_, err := t.producers[account].SendAsync(t.alive, out.message)
	return append(ops, out.Op), err
}

// take receives up to limit coins, of those that an account has at hand.
func (t *teller) take(account, limit int) (ops []history.Op, sum int, _ error) {
	ctx, cancel := context.WithTimeout(t.alive, coinWait)
	defer cancel()
	for len(ops) == 0 || len(ops) < limit && t.consumers[account].Buffered() > 0 {
		_, ack, err := t.receive(ctx, t.consumers[account], t.account(account))
		if err != nil {
			return ops, sum, err
		}
		ops, sum = append(ops, ack), sum+ack.Amount
	}
	return ops, sum, nil
}

func (t *teller) deposit() (ops []history.Op, err error) {
	for i := 0; i < accounts*coinsPerAccount && err == nil; i++ {
		ops, err = t.pay(ops, i%accounts, coinWorth)
	}
	return ops, err
}

// richest returns the account of which the teller has the most coins at hand.
func (t *teller) richest() int {
	_, account := lo.MaxIndexBy(t.consumers[:], func(a, b *client.Consumer) bool { return a.Buffered() > b.Buffered() })
	return account
}

// transfer consumes up to two coins of one account, and splits their sum into new coins for the other accounts.
func (t *teller) transfer() ([]history.Op, error) {
	from := t.richest()
	ops, left, err := t.take(from, accounts-1)
	for coins := len(ops); coins > 0 && err == nil; coins-- {
		amount := left
		if coins > 1 {
			amount = 1 + t.random.IntN(left-1)
		}
		left -= amount
		ops, err = t.pay(ops, (from+coins)%accounts, amount)
	}
	if err == nil && t.oneIn(12) {
		err = errChosenRollback
	}
	return ops, err
}

func (t *teller) withdrawAll() {
	for t.pause() {
		if from := t.richest(); t.consumers[from].Buffered() > 0 {
			t.transact(func() ([]history.Op, error) {
				ops, _, err := t.take(from, coinsPerAccount)
				return ops, err
			})
		}
	}
}
