package connect

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

const (
	// DefaultTimeout outlasts a failover and the time a node takes to say that it has no quorum.
	DefaultTimeout = 30 * time.Second
	// closeTimeout is short because commands wait for confirmations before they close.
	closeTimeout = 2 * time.Second
)

// Open connects and starts a session whose messages are acknowledged one by one.
// What the user gave overrides the options.
func (a *Flags) Open(ctx context.Context, options ...client.Option) (*client.Conn, *client.Session, error) {
	list, given, err := a.Options()
	if err != nil {
		return nil, nil, err
	}
	// Commands have a --timeout of their own.
	own := []client.Option{client.WithCloseTimeout(closeTimeout), client.WithAsyncSendTimeout(math.MaxInt64)}
	conn, err := client.Dial(ctx, list, slices.Concat(own, options, given)...)
	if err != nil {
		return nil, nil, WithLoginHint(err)
	}
	session, err := conn.NewSession(ctx, client.ClientAck)
	if err != nil {
		_ = conn.Close()
		return nil, nil, err
	}
	return conn, session, nil
}

func ParseDestination(args []string) (client.Destination, error) {
	if len(args) == 0 {
		return client.Destination{}, command.UsageErrorf("DEST is missing: give NAME, queue:NAME or topic:NAME")
	}
	destination, err := client.ParseDestination(args[0])
	if err != nil {
		return destination, command.UsageErrorf("%w", err)
	}
	return destination, nil
}

// APIClients returns a client of the API for each address.
func (a *Flags) APIClients() ([]api.Client, error) {
	given, err := a.settings()
	var nodes []api.Client
	for _, address := range given.Addresses {
		node := api.Client{Address: address.HostPort(), User: given.User, Password: given.Password()}
		if node.User == Guest && node.Password == Guest {
			node.User = "" // so that a cluster with users counts no failed login
		}
		if address.TLS() {
			node.TLS = given.TLSConfig(address)
		}
		nodes = append(nodes, node)
	}
	return nodes, err
}

const Guest = "guest"

// WithLoginHint adds what to do about a refused login.
func WithLoginHint(err error) error {
	refused, ok := errors.AsType[*api.RefusedError](err)
	if ok && refused.Code == http.StatusUnauthorized || errors.Is(err, client.ErrAuthentication) {
		return fmt.Errorf("%w (give --user, and --password-file or $%s)", err, PasswordVariable)
	}
	return err
}
