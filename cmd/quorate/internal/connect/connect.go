// Package connect turns a command's flags, variables and connection file into a
// connection: a JMS one with Open, or clients of the HTTP API with APIClients.
package connect

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/cmd/quorate/internal/input"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

// The variables that stand in for flags.
const (
	AddressVariable        = "QUORATE_ADDRESS"
	UserVariable           = "QUORATE_USER"
	PasswordVariable       = "QUORATE_PASSWORD"
	authorityVariable      = "QUORATE_TLS_CA"
	connectionFileVariable = "QUORATE_CONNECTION_FILE"
	defaultAddress         = "localhost:7676"
)

const (
	// Guest is the name and the password of the login that works until the cluster has users.
	Guest = "guest"
	// DefaultTimeout is longer than a failover, and than a node takes to say that it has no quorum.
	DefaultTimeout = 30 * time.Second
	// closeTimeout is short because commands wait for confirmations before they close.
	closeTimeout = 2 * time.Second
)

// Flags is the --address of a client command, and the flags that say how to
// connect there. Flags override variables, which override the connection file.
type Flags struct {
	given                       string
	user, passwordFile          string
	authority, certificate, key string
	properties                  []string
	propertiesFile              string

	password *string // once read, since the file may be a pipe
}

// Register adds the flags to a command.
func (f *Flags) Register(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.StringVar(&f.given, "address", "",
		"`LIST` of nodes, as in imqAddressList (default: $"+AddressVariable+", else "+defaultAddress+")")
	flags.StringVar(&f.user, "user", "", "log in as `NAME` (default: $"+UserVariable+", else guest)")
	flags.StringVar(&f.passwordFile, "password-file", "", "read that user's password from `FILE` (default: take $"+PasswordVariable+")")
	flags.StringVar(&f.authority, "tls-ca", "", "trust only the authorities in this PEM `FILE` (default: $"+authorityVariable+", else the system's)")
	flags.StringVar(&f.certificate, "tls-cert", "", "present the client certificate in this PEM `FILE`")
	flags.StringVar(&f.key, "tls-key", "", "the PEM `FILE` with its key, unless that is in the same file")
	flags.StringArrayVar(&f.properties, "connection", nil, "set an OpenMQ connection property `NAME=VALUE` (repeatable)")
	flags.StringVar(&f.propertiesFile, "connection-file", "", "read such properties from a .properties `FILE` (default: $"+connectionFileVariable+")")
}

// Options returns the arguments for client.Dial. The list is empty unless
// --address gave it, and the options then supply it.
func (f *Flags) Options() (list string, options []client.Option, err error) {
	if _, err := client.ParseAddressList(f.given); err != nil {
		return "", nil, command.UsageErrorf("--address: %w", err)
	}
	if _, err := client.ParseAddressList(os.Getenv(AddressVariable)); err != nil && f.given == "" {
		return "", nil, fmt.Errorf("%s: %w", AddressVariable, err)
	}
	if path := cmp.Or(f.propertiesFile, os.Getenv(connectionFileVariable)); path != "" {
		options = append(options, client.WithPropertiesFile(path))
	}
	flagged, err := f.flaggedProperties()
	if err != nil {
		return "", nil, err
	}
	options = append(options, client.WithProperties(f.variableProperties()), client.WithProperties(flagged))
	if f.certificate != "" || f.key != "" {
		if f.certificate == "" {
			return "", nil, command.UsageErrorf("--tls-key needs --tls-cert")
		}
		pair, err := tls.LoadX509KeyPair(f.certificate, cmp.Or(f.key, f.certificate))
		if err != nil {
			return "", nil, fmt.Errorf("--tls-cert: %w", err)
		}
		options = append(options, client.WithKeyStore("", ""), client.WithTLS(&tls.Config{Certificates: []tls.Certificate{pair}}))
	}
	return f.given, options, nil
}

func (f *Flags) variableProperties() map[string]string {
	properties := make(map[string]string)
	for variable, name := range map[string]string{
		AddressVariable: "imqAddressList", UserVariable: "imqDefaultUsername",
		PasswordVariable: "imqDefaultPassword", authorityVariable: "javax.net.ssl.trustStore",
	} {
		if value := os.Getenv(variable); value != "" && (variable != AddressVariable || f.given == "") {
			properties[name] = value
		}
	}
	return properties
}

func (f *Flags) flaggedProperties() (map[string]string, error) {
	properties := make(map[string]string)
	for _, flag := range f.properties {
		name, value, found := strings.Cut(flag, "=")
		if !found {
			return nil, command.UsageErrorf("--connection %q is not NAME=VALUE", flag)
		}
		properties[name] = value
		// Check each property alone, so that a bad one is a usage error. Key stores and combinations are checked later.
		if _, err := client.ResolveSettings("", client.WithProperties(map[string]string{name: value}),
			client.WithKeyStore("", ""), client.WithTrustStore("", "")); err != nil {
			return nil, command.UsageErrorf("--connection: %w", err)
		}
	}
	if f.user != "" {
		properties["imqDefaultUsername"] = f.user
	}
	if f.authority != "" {
		properties["javax.net.ssl.trustStore"] = f.authority
	}
	if f.passwordFile != "" && f.password == nil {
		password, err := input.PasswordFile(f.passwordFile)
		if err != nil {
			return nil, fmt.Errorf("--password-file: %w", err)
		}
		f.password = &password
	}
	if f.password != nil {
		properties["imqDefaultPassword"] = *f.password
	}
	return properties, nil
}

// settings returns the combined effect of the flags, variables and files.
func (f *Flags) settings() (client.Settings, error) {
	list, options, err := f.Options()
	if err != nil {
		return client.Settings{}, err
	}
	return client.ResolveSettings(list, options...)
}

// Open connects, starts a session whose messages are acknowledged one by one, and
// calls prepare with it, all within limit. What the user gave overrides the options.
// The caller closes the connection, unless there is an error.
func (f *Flags) Open(ctx context.Context, limit time.Duration, prepare func(context.Context, *client.Session) error, options ...client.Option) (conn *client.Conn, _ error) {
	list, given, err := f.Options()
	if err != nil {
		return nil, err
	}
	// Commands have a --timeout of their own.
	own := []client.Option{client.WithCloseTimeout(closeTimeout), client.WithAsyncSendTimeout(math.MaxInt64)}
	err = command.Within(ctx, limit, func(ctx context.Context) (err error) {
		if conn, err = client.Dial(ctx, list, slices.Concat(own, options, given)...); err != nil {
			return WithLoginHint(err)
		}
		session, err := conn.NewSession(ctx, client.ClientAck)
		if err == nil && prepare != nil {
			err = prepare(ctx, session)
		}
		if err != nil {
			_ = conn.Close() // nothing was sent
		}
		return err
	})
	return conn, err
}

// ParseDestination parses the first argument, DEST.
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
func (f *Flags) APIClients() ([]api.Client, error) {
	given, err := f.settings()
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

// WithLoginHint adds what to do about a refused login.
func WithLoginHint(err error) error {
	refused, ok := errors.AsType[*api.RefusedError](err)
	if ok && refused.Code == http.StatusUnauthorized || errors.Is(err, client.ErrAuthentication) {
		return fmt.Errorf("%w (give --user, and --password-file or $%s)", err, PasswordVariable)
	}
	return err
}
