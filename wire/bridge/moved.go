package bridge

import (
	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/wire/session"
)

// Start is NewManager with the broker's node.
func Start(broker *session.Broker, log hclog.Logger) *Manager {
	node := broker.Cluster()
	return NewManager(Options{Broker: broker, Node: node, Catalog: node, Inspector: node, Log: log})
}
