package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/quoratemq/quorate/wire/client"
)

func Example() {
	ctx := context.Background()
	conn, err := client.Dial(ctx, address) // such as "node1,node2,node3"
	if err != nil {
		log.Panic(err)
	}
	defer conn.Close()
	session, err := conn.NewSession(ctx, client.ClientAck)
	if err != nil {
		log.Panic(err)
	}

	orders := client.Queue("orders")
	if _, err := session.Send(ctx, orders, client.NewTextMessage("two coffees")); err != nil {
		log.Panic(err)
	}

	consumer, err := session.NewConsumer(ctx, orders)
	if err != nil {
		log.Panic(err)
	}
	m, err := consumer.Receive(ctx)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(m.Text())
	if err := m.Ack(ctx); err != nil {
		log.Panic(err)
	}
	// Output: two coffees <nil>
}

// The remaining examples use must(value, err) and check(err), which panic at an error.

func ExampleProducer_SendAsync() {
	ctx := context.Background()
	conn := must(client.Dial(ctx, address))
	defer conn.Close()
	session := must(conn.NewSession(ctx, client.AutoAck))
	producer := must(session.NewProducer(ctx, client.Topic("readings")))

	for i := range 1000 {
		must(producer.SendAsync(ctx, client.NewTextMessage(fmt.Sprint(i))))
	}
	switch err := producer.Flush(ctx); {
	case err == nil:
		fmt.Println("all confirmed")
	case errors.Is(err, client.ErrOutcomeUnknown):
		fmt.Println("some may or may not be stored:", err)
	default:
		fmt.Println("at least one was refused:", err)
	}
	// Output: all confirmed
}

func ExampleSession_Commit() {
	ctx := context.Background()
	conn := must(client.Dial(ctx, address))
	defer conn.Close()
	session := must(conn.NewSession(ctx, client.Transacted))

	transfer := func() error {
		_, debit := session.Send(ctx, client.Queue("debits"), client.NewTextMessage("-10"))
		_, credit := session.Send(ctx, client.Queue("credits"), client.NewTextMessage("+10"))
		if err := errors.Join(debit, credit); err != nil {
			return errors.Join(err, session.Rollback(ctx))
		}
		return session.Commit(ctx)
	}
	err := transfer()
	for errors.Is(err, client.ErrRolledBack) && errors.Is(err, client.ErrDisconnected) && ctx.Err() == nil {
		err = transfer() // a reconnect undid it, so it is safe to repeat
	}
	fmt.Println(err)
	// Output: <nil>
}

func ExampleBrowser_Messages() {
	ctx := context.Background()
	conn := must(client.Dial(ctx, address))
	defer conn.Close()
	session := must(conn.NewSession(ctx, client.AutoAck))
	parcels := must(conn.NewTemporaryQueue(ctx))
	for _, kilos := range []int32{2, 30, 45} {
		must(session.Send(ctx, parcels, &client.Message{Properties: client.Properties{"kilos": client.IntValue(kilos)}}))
	}

	heavy := must(session.NewBrowser(ctx, parcels, "kilos > 20"))
	for m, err := range heavy.Messages(ctx) {
		check(err)
		fmt.Println(m.Properties["kilos"].Int())
	}
	// Output:
	// 30
	// 45
}

func ExampleRequester() {
	ctx := context.Background()
	conn := must(client.Dial(ctx, address))
	defer conn.Close()
	greetings := client.Queue("greetings")

	server := must(conn.NewSession(ctx, client.AutoAck))
	requests := must(server.NewConsumer(ctx, greetings))
	go func() {
		request := must(requests.Receive(ctx))
		must(server.Reply(ctx, request, client.NewTextMessage("hello, "+must(request.Text()))))
	}()

	requester := must(conn.NewRequester(ctx, greetings))
	defer requester.Close()
	reply := must(requester.Request(ctx, client.NewTextMessage("world")))
	fmt.Println(must(reply.Text()))
	// Output: hello, world
}
