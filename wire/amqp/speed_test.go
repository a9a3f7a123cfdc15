package amqp

import (
	"testing"

	goamqp "github.com/Azure/go-amqp"
)

// BenchmarkThrough passes messages of 1 KiB through a queue, with some number of sends unanswered. It is for profiles.
func BenchmarkThrough(b *testing.B) {
	for name, unanswered := range map[string]int{"blocking": 1, "pipelined": 500} {
		b.Run(name, func(b *testing.B) {
			f, ctx, queue := serve(b, setup{}), b.Context(), newQueue(b)
			s, r := f.connect(nil).sender(queue, nil), f.connect(nil).receiver(queue, &goamqp.ReceiverOptions{Credit: 1000})
			m := &goamqp.Message{Header: &goamqp.MessageHeader{Durable: true}, Data: [][]byte{make([]byte, 1<<10)}}
			go func() {
				receipts := make([]goamqp.SendReceipt, unanswered)
				for i := range b.N {
					if i >= unanswered {
						_, _ = receipts[i%unanswered].Wait(ctx) // the receiver finds a failure
					}
					receipts[i%unanswered], _ = s.SendWithReceipt(ctx, m, nil)
				}
			}()
			for range b.N {
				got, err := r.Receive(ctx, nil)
				check(b, err)
				check(b, r.AcceptMessage(ctx, got))
			}
		})
	}
}
