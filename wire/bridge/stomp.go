package bridge

import (
	"context"
	"errors"
	"regexp"
	"strings"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/wire/bridge/dialect"
	"github.com/quoratemq/quorate/wire/bridge/provider"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

// stompRemote is a provider that speaks STOMP, which cannot prepare. So sends
// commit before the decision and acknowledgements after it: a failure repeats, and never loses.
type stompRemote struct {
	provider meta.Provider
	spec     *spec
	socket   *stompSocket
	product  dialect.Product
	// dialAgain opens another connection to the same broker, for a question that may end it.
	dialAgain func(context.Context) (*stompSocket, error)
	// names are what the broker calls the destinations that have been readied.
	names map[message.Destination]string

	declared declaredQueues

	sending stompSending
	pulling stompPulling
}

// declaredQueues are those that RabbitMQ has just refused to declare again, since they have arguments, as a quorum
// queue does. The next run reaches them without a declaration, which would drop messages if they did not exist.
type declaredQueues map[string]bool

var redeclaration = regexp.MustCompile(`inequivalent arg '[^']*' for queue '(.*)' in vhost`)

// learn takes the error that ended a run, and reports whether the next will get past it.
func (q declaredQueues) learn(err error) bool {
	found := redeclaration.FindStringSubmatch(err.Error())
	if found == nil || q[found[1]] || len(q) >= maxProducers {
		clear(q)
		return false
	}
	q[found[1]] = true
	return true
}

// dialSTOMP tries each address once, from the given one on. lost hears if the connection breaks.
func dialSTOMP(ctx context.Context, p meta.Provider, s *spec, first int, declared declaredQueues, lost func(error)) (remote, error) {
	addresses, err := provider.STOMPAddresses(p)
	if err != nil {
		return nil, err
	}
	settings, err := client.ResolveSettings("localhost", provider.ClientOptions(p)...)
	if err != nil {
		return nil, err
	}
	var login, identity []string
	if p.User != "" {
		login = []string{"login", p.User, "passcode", p.Password}
	}
	if !s.pushes() && s.Routes[0].Kind == message.Topic {
		identity = []string{"client-id", s.clientName}
	}
	var failures []error
	for i := range addresses {
		a := addresses[(first+i)%len(addresses)]
		dial := func(ctx context.Context, headers ...string) (*stompSocket, error) {
			connect := frame.New(frame.Connect, append(headers, login...)...)
			if a.VirtualHost != "" {
				connect.Add("host", a.VirtualHost)
			}
			return openSTOMPSocket(ctx, a, settings.TLSConfig(a.Address), connect)
		}
		socket, err := dial(ctx, identity...)
		// RabbitMQ takes the host's name for a virtual host of its own, and uses its default only if it gets none.
		if answered(err, "Virtual host") && !a.VirtualHostChosen {
			a.VirtualHost = ""
			socket, err = dial(ctx, identity...)
		}
		if answered(err, "login is not specified") && login == nil { // OpenMQ has no default
			login = []string{"login", "guest", "passcode", "guest"}
			socket, err = dial(ctx, identity...)
		}
		if err == nil {
			context.AfterFunc(socket.alive, func() { lost(context.Cause(socket.alive)) })
			return &stompRemote{
				provider: p, spec: s, socket: socket, product: socket.product, names: map[message.Destination]string{},
				dialAgain: func(ctx context.Context) (*stompSocket, error) { return dial(ctx) }, declared: declared,
			}, nil
		}
		failures = append(failures, err)
	}
	return nil, errors.Join(failures...)
}

func (r *stompRemote) close() {
	// Artemis would otherwise count a delivery against the first message that is not acknowledged, and drop it after ten.
	if name := r.pulling.subscription.Name; name != "" && r.product == dialect.Artemis {
		_ = r.socket.write(frame.New(frame.Unsubscribe, "id", name), false) // the socket may have broken
	}
	r.socket.close()
}

func (r *stompRemote) custodian() string                           { return noCustodian }
func (r *stompRemote) broker() string                              { return r.socket.clusterID }
func (r *stompRemote) rollBack(context.Context, batchID) error     { return nil }
func (r *stompRemote) prepared(context.Context) ([]batchID, error) { return nil, nil }

func (r *stompRemote) commit(_ context.Context, batch batchID) error {
	if !batch.madeAt(r.provider.Name, noCustodian) {
		return errRepointed
	}
	return r.acknowledge(batch)
}

func (r *stompRemote) aim(_ context.Context, d message.Destination) error {
	if r.names[d] != "" {
		return nil
	}
	prefix, configured := provider.STOMPPrefix(r.provider, d.Kind)
	if !configured {
		prefix = r.product.Prefix(d.Kind)
	}
	if d.Kind == message.Queue && r.declared[d.Name] && !configured {
		prefix = "/amq/queue/"
	}
	if len(r.names) >= maxProducers {
		clear(r.names)
	}
	r.names[d] = prefix + r.product.Name(d)
	return nil
}

// answered reports whether err is an ERROR frame with a text in it.
func answered(err error, text string) bool {
	answer, ok := errors.AsType[*stompError](err)
	return ok && strings.Contains(answer.text, text)
}
