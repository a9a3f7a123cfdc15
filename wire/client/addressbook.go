package client

import (
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// maxAddresses bounds what brokers can add to the configured addresses.
const maxAddresses = 256

// addressBook holds the addresses that a Conn may connect to.
type addressBook struct {
	configured []Address // never changed
	learned    []Address // from brokers
}

// candidates returns the addresses of one pass: the configured ones, then the learned ones. The address
// of the broken socket, if any, comes last of its group. If that broker went silent it comes last
// of all, since trying it again would cost a whole connect timeout.
func (b *addressBook) candidates(behavior AddressListBehavior, broken *socket) []Address {
	start := 0
	if behavior == RandomOrder {
		start = rand.N(len(b.configured))
	}
	list := slices.Concat(b.configured[start:], b.configured[:start])
	demote := func() {
		if broken != nil && slices.Contains(list, broken.address) {
			list = append(without(list, broken.address), broken.address)
		}
	}
	demote()
	for _, learned := range b.learned {
		if !slices.ContainsFunc(list, func(a Address) bool { return a.HostPort() == learned.HostPort() }) {
			list = append(list, learned)
		}
	}
	if broken != nil && (errors.Is(broken.cause, errSilent) || !slices.Contains(b.configured, broken.address)) {
		demote()
	}
	return list
}

// replace makes the broker list in p, which came from the address via, the learned addresses, unless it is empty.
func (b *addressBook) replace(via Address, p *packet.Packet, quorate bool) {
	if learned := appendBrokers(nil, via, p, quorate); len(learned) > 0 {
		b.learned = learned
	}
}

func appendBrokers(list []Address, via Address, p *packet.Packet, quorate bool) []Address {
	for _, entry := range splitAddressList(p.Text(packet.JMQBrokerList)) {
		address, ok := via.announced(entry, quorate || p.Has(packet.QuorateCause))
		if ok && len(list) < maxAddresses && !slices.Contains(list, address) {
			list = append(list, address)
		}
	}
	return list
}

// announced parses an address that the broker at a has announced. Brokers name only their port mappers,
// so the result keeps a's transport: no announcement can lead a Conn from TLS to plain text.
// quorate says that the broker is Quorate, which serves every transport on the announced port.
func (a Address) announced(entry string, quorate bool) (Address, bool) {
	given, err := parseAddress(entry)
	if err != nil {
		return given, false
	}
	a.Host, a.Port = given.Host, given.Port
	switch {
	case a.Scheme == schemeDirect || a.Scheme == schemeMapped && a.Service == packet.JMSServiceName:
		return given, true
	case a.mapped() || quorate:
		return a, true
	case a.Scheme == schemeDirectTLS:
		a.Scheme, a.Service = schemeMapped, tlsService
		return a, true
	}
	return Address{}, false // OpenMQ does not say where its tunnels and WebSockets are
}
