package openmq

import (
	"context"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/quoratemq/quorate/cluster/readiness"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// startupWait is how long a node that is starting keeps a Java client waiting
// before refusing it. A refusal costs that client three seconds or an exception.
const startupWait = 2 * time.Second

// ServePortMapper answers one query and closes conn.
func (s *Server) ServePortMapper(conn net.Conn) {
	defer conn.Close()
	if s.connections.Context().Err() != nil {
		return
	}
	defer context.AfterFunc(s.connections.Context(), func() { conn.Close() })()
	if err := s.mapPorts(conn); err != nil && s.connections.Context().Err() == nil {
		s.config.options.Logger.Warn("closing connection", "remote", conn.RemoteAddr().String(), "error", err)
	}
}

func (s *Server) mapPorts(conn net.Conn) error {
	_ = conn.SetDeadline(time.Now().Add(s.config.options.LoginTimeout)) // fails only if reading will
	// Closing with the query unread would reset the connection and lose the answer.
	query := make([]byte, len(packet.PortMapQuery))
	if _, err := io.ReadFull(conn, query); err != nil {
		return fmt.Errorf("reading the port mapper query: %w", err)
	}
	if string(query) != packet.PortMapQuery && string(query) != "101\r" { // as typed into telnet
		return fmt.Errorf("the port mapper query is %q, not %q", query, packet.PortMapQuery)
	}
	answer := packet.PortMap{Instance: "quorate"}
	if s.healthOnceStarted().Ready && !s.config.options.Limit.Full() {
		if !s.config.TLSRequired {
			answer.Services = append(answer.Services, packet.JMSService(s.config.Port))
		}
		if s.config.TLS {
			answer.Services = append(answer.Services, packet.TLSService(s.config.Port))
		}
	}
	answer.Services = append(answer.Services, packet.QuorateService(s.config.Port))
	_, err := conn.Write(answer.Append(nil))
	return err
}

// healthOnceStarted returns the node's health, waiting a little if it is starting.
func (s *Server) healthOnceStarted() readiness.Health {
	ctx, cancel := context.WithTimeout(s.connections.Context(), startupWait)
	defer cancel()
	for {
		health, changed := s.config.Node.Health()
		if health.Cause != readiness.CauseStarting {
			return health
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return health
		}
	}
}
