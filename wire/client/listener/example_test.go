package listener_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/client/listener"
)

func Example() {
	ctx := context.Background()
	container, err := listener.NewContainer()
	if err != nil {
		log.Panic(err)
	}
	defer container.Close()
	if err := container.SetFactory(listener.DefaultFactory, address); err != nil { // such as "node1,node2,node3"
		log.Panic(err)
	}

	config := listener.NewConfig(client.Queue("shouts"))
	config.MaxWorkers = 8
	config.Transactions = listener.TransactionsLocal
	l, err := container.Add(config, func(_ context.Context, d *listener.Delivery) (*client.Message, error) {
		text, err := d.Text()
		return client.NewTextMessage(strings.ToUpper(text)), err
	})
	if err != nil {
		log.Panic(err)
	}
	if err := l.Start(ctx); err != nil {
		log.Panic(err)
	}

	// Another program asks. Here must(value, err) panics at an error.
	conn := must(client.Dial(ctx, address))
	defer conn.Close()
	requester := must(conn.NewRequester(ctx, client.Queue("shouts")))
	fmt.Println(must(requester.Request(ctx, client.NewTextMessage("hello"))).Text())
	// Output: HELLO <nil>
}

func ExampleParseURL() {
	config, err := listener.ParseURL("jms:/orders?transport.jms.ConcurrentConsumers=4&transport.jms.ReceiveTimeout=500")
	fmt.Println(config.Destination, config.Workers, config.ReceiveTimeout, err)
	// Output: queue:orders 4 500ms <nil>
}

func ExampleConfig_Set() {
	config := listener.NewConfig(client.Queue("orders"))
	fmt.Println(config.Set("max_workers", "8"))
	fmt.Println(config.Set("idleLimit", "3"))
	fmt.Println(config.URL())
	// Output:
	// <nil>
	// invalid: unknown setting "idleLimit"; did you mean idle_limit?
	// jms:/orders?transport.jms.DestinationType=queue&transport.jms.MaxConcurrentConsumers=8
}
