package listen

import (
	"fmt"
	"time"

	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/client/listener"
)

// listenPlan is all that `quorate listen` is to run.
type listenPlan struct {
	pool      poolSettings
	factories map[string]factorySpec
	listeners []*listenerSpec
}

type poolSettings struct {
	connections, unused                                  int
	unusedTimeout, sessionReapTime, sessionUnusedTimeout time.Duration
}

type factorySpec struct {
	addressList string
	options     []client.Option
	properties  map[string]string // those behind the options, if it is from the file
}

func newPlan() *listenPlan {
	return &listenPlan{
		pool:      poolSettings{connections: 10, unused: 10, unusedTimeout: 5 * time.Minute},
		factories: make(map[string]factorySpec),
	}
}

func (p *listenPlan) newContainer(options ...listener.Option) (*listener.Container, error) {
	return listener.NewContainer(append(options,
		listener.WithPool(p.pool.connections, p.pool.unused, p.pool.unusedTimeout),
		listener.WithSessionReaping(p.pool.sessionReapTime, p.pool.sessionUnusedTimeout))...)
}

// check tries the plan on a container that never connects, so that a faulty one changes nothing.
func (p *listenPlan) check() error {
	c, err := p.newContainer()
	if err != nil {
		return err
	}
	defer func() { _ = c.Close() }() // nothing was started
	for name, f := range p.factories {
		if err := c.SetFactory(name, f.addressList, f.options...); err != nil {
			return err
		}
	}
	for _, spec := range p.listeners {
		if _, err := c.Add(spec.config, handler{spec: spec}.handle); err != nil {
			return fmt.Errorf("%s: %w", spec.name(), err)
		}
	}
	return nil
}
