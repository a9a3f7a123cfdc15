// Package provider says what a provider's addresses and options mean, for the
// API that checks them and the bridges that use them. No error quotes a secret.
package provider

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/samber/lo"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

// The options of STOMP alone.
const (
	hostOption        = "stomp.host"
	queuePrefixOption = "stomp.queuePrefix"
	topicPrefixOption = "stomp.topicPrefix"
	// EmptyBodiesOption says that a message without a body had none at the broker either.
	EmptyBodiesOption = "stomp.acceptEmptyBodies"

	defaultSTOMPPort = 61613
)

var (
	// fileOptions name files, which only the node that runs a bridge need have.
	fileOptions = []string{"imqKeyStore", "javax.net.ssl.trustStore"}
	tlsOptions  = slices.Concat(fileOptions, []string{"imqKeyStorePassword", "javax.net.ssl.trustStorePassword", "imqSSLIsHostTrusted"})
	// The client's other properties are not allowed, since they could break a bridge's delivery guarantees.
	openMQOptions = slices.Concat(tlsOptions, []string{
		"imqAddressListBehavior", "imqSocketConnectTimeout", "imqPortMapperSoTimeout", "imqPingInterval", "imqPingAckTimeout",
		"imqConsumerFlowLimit",
	})
	stompOptions = slices.Concat(tlsOptions, []string{hostOption, queuePrefixOption, topicPrefixOption, EmptyBodiesOption})
)

// Check says what is wrong with a provider's addresses or options. It reads no file.
func Check(p meta.Provider) error {
	var err error
	known := openMQOptions
	if p.Protocol == api.STOMP {
		known = stompOptions
		_, err = STOMPAddresses(p)
	} else {
		_, err = client.ParseAddressList(p.Address)
	}
	if err != nil {
		return fmt.Errorf("address: %w", err)
	}
	for _, name := range slices.Sorted(maps.Keys(p.Options)) {
		if !slices.Contains(known, name) {
			return fmt.Errorf("options: %.80q is not one of %s", name, strings.Join(known, ", "))
		}
	}
	if value, set := p.Options[EmptyBodiesOption]; set && value != "true" && value != "false" {
		return fmt.Errorf("options: %s is %.32q, and must be true or false", EmptyBodiesOption, value)
	}
	p.Options = lo.OmitByKeys(p.Options, fileOptions)
	if _, err := client.ResolveSettings("localhost", ClientOptions(p)...); err != nil {
		return fmt.Errorf("options: %w", err)
	}
	return nil
}

// ClientOptions returns the provider's login and options as the Go client takes them.
func ClientOptions(p meta.Provider) []client.Option {
	properties := lo.OmitBy(p.Options, func(name, _ string) bool { return strings.HasPrefix(name, "stomp.") })
	options := []client.Option{client.WithProperties(properties)}
	if p.User != "" {
		options = append(options, client.WithCredentials(p.User, p.Password))
	}
	return options
}

// STOMPAddress is one broker of a STOMP provider.
type STOMPAddress struct {
	client.Address
	Secure bool
	// VirtualHost is the host header of CONNECT.
	VirtualHost string
	// VirtualHostChosen means that an option gave it.
	VirtualHostChosen bool
}

// STOMPAddresses reads a list of [stomp://]host[:port] and stomp+ssl://host[:port].
func STOMPAddresses(p meta.Provider) ([]STOMPAddress, error) {
	var addresses []STOMPAddress
	for entry := range strings.FieldsFuncSeq(p.Address, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		scheme, rest, found := strings.Cut(entry, "://")
		if !found {
			scheme, rest = "stomp", entry
		}
		host, portText, err := net.SplitHostPort(rest)
		if err != nil {
			host, portText, err = net.SplitHostPort(rest + ":" + strconv.Itoa(defaultSTOMPPort))
		}
		port, badPort := strconv.ParseUint(portText, 10, 16)
		secure := strings.EqualFold(scheme, "stomp+ssl")
		if err != nil || badPort != nil || port == 0 || host == "" || strings.ContainsAny(host, "/?") || !secure && !strings.EqualFold(scheme, "stomp") {
			return nil, fmt.Errorf("%.80q is neither stomp://HOST:PORT nor stomp+ssl://HOST:PORT", entry)
		}
		addresses = append(addresses, STOMPAddress{
			Address: client.Address{Host: host, Port: int(port)}, Secure: secure,
			VirtualHost: cmp.Or(p.Options[hostOption], host), VirtualHostChosen: p.Options[hostOption] != "",
		})
	}
	if len(addresses) == 0 {
		return nil, errors.New("a provider needs one")
	}
	return addresses, nil
}

// STOMPPrefix returns what an option puts before the names of a kind of destination.
func STOMPPrefix(p meta.Provider, kind message.DestinationKind) (prefix string, set bool) {
	option := queuePrefixOption
	if kind == message.Topic {
		option = topicPrefixOption
	}
	prefix, set = p.Options[option]
	return prefix, set
}
