package workload

import (
	"context"
	"errors"
	"strconv"
	"time"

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

	// impatience is how long a teller waits for some of its commits, so that outages leave outcomes unknown.
	impatience = 500 * time.Millisecond
	// coinWait bounds the wait for a coin, all of which the other teller may have.
	coinWait = 5 * time.Second
)

var errChangedMind = errors.New("the teller changed its mind")

// transfers moves coins between accounts in local transactions.
var transfers = Workload{Name: "transfers", Check: always(checker.Transfers), start: func(t *team) {
	openBank(t, func(name string) (*process, transactor) {
		p := t.connect(name, client.Transacted, client.WithConsumerFlowLimit(4))
		return p, local{p}
	})
}}

// transactor is a way to run transactions.
type transactor interface {
	begin(id int) error
	// end commits unless doom is set, and returns what the teller is told.
	end(doom error) error
}

type local struct{ *process }

func (local) begin(int) error { return nil }

func (l local) end(doom error) error {
	if doom != nil {
		_ = l.session.Rollback(l.alive) // it happens even if the wait fails
		return errors.New("rolled back: " + doom.Error())
	}
	ctx, cancel := context.WithTimeout(l.alive, impatience)
	defer cancel()
	if l.oneIn(2) {
		ctx = l.alive
	}
	err := l.session.Commit(ctx)
	if err != nil && !errors.Is(err, client.ErrRolledBack) && !errors.Is(err, client.ErrOutcomeUnknown) {
		l.mishap(0, "commit", err)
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

func (t *team) account(i int) string { return t.name + ".account" + strconv.Itoa(i) }

func openBank(t *team, hire func(name string) (*process, transactor)) {
	for n := range 2 {
		var teller teller
		teller.process, teller.transactor = hire("teller" + strconv.Itoa(n))
		for i := range accounts {
			teller.producers[i] = teller.newProducer(client.Queue(t.account(i)))
			teller.consumers[i] = teller.newConsumer(client.Queue(t.account(i)))
		}
		t.goProduce(func() {
			for n == 0 && !teller.transact(teller.deposit) && teller.rest() {
				continue
			}
			for teller.step() {
				teller.transact(teller.transfer)
			}
			t.goConsume(teller.withdrawAll)
		})
	}
}

// transact runs work in a transaction, records what that did, and reports whether it is known to have committed.
func (t *teller) transact(work func() ([]history.Op, error)) bool {
	id := t.nextNumber()
	if t.transactor.begin(id) != nil {
		return false
	}
	ops, doom := work()
	for i := range ops {
		ops[i].Transaction = id
	}
	select {
	case t.committing <- t.lastCommit:
	default:
	}
	began := time.Now()
	err := t.transactor.end(doom)
	if err == nil {
		t.lastCommit = time.Since(began)
	}
	t.end(err, ops...)
	return err == nil
}

// pay sends a new coin. Its record counts even after an error, which dooms the transaction.
func (t *teller) pay(ops []history.Op, account, amount int) ([]history.Op, error) {
	l := t.letterTo("", t.account(account))
	l.Amount = amount
	l.message.SetProperty(amountProperty, client.IntValue(int32(amount)))
	_, err := t.producers[account].SendAsync(t.alive, l.message)
	return append(ops, l.Op), err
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
func (t *teller) richest() (account int) {
	for i, consumer := range t.consumers {
		if consumer.Buffered() > t.consumers[account].Buffered() {
			account = i
		}
	}
	return account
}

// transfer melts two coins of one account, and mints one for each of the others.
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
		err = errChangedMind
	}
	return ops, err
}

func (t *teller) withdrawAll() {
	for t.rest() {
		if from := t.richest(); t.consumers[from].Buffered() > 0 {
			t.transact(func() ([]history.Op, error) {
				ops, _, err := t.take(from, coinsPerAccount)
				return ops, err
			})
		}
	}
}
