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

// stompRemote is a provider that speaks STOMP, which has no prepare step. So sends commit before the decision, and
// acknowledgements are sent after it. A failure can then repeat messages, but cannot lose any.
type stompRemote struct {
	provider meta.Provider
	spec     *spec
	socket   *stompSocket
	product  dialect.Product
	// dialAgain opens another connection to the same broker, for a request that may make the broker close it.
	dialAgain func(context.Context) (*stompSocket, error)

	declared declaredQueues

	sending stompSending
	pulling stompPulling
}

// declaredQueues are the queues that RabbitMQ refused to declare again, because they exist with arguments, as a quorum
// queue does. The next run uses them without a declaration. That is not the default, because RabbitMQ drops messages
// for an undeclared queue that does not exist.
type declaredQueues map[string]bool

var redeclaration = regexp.MustCompile(`inequivalent arg '[^']*' for queue '(.*)' in vhost`)

// learn takes the error that ended a run. It reports whether the error names a new such queue, so that the next run can
// avoid it.
func (q declaredQueues) learn(err error) bool {
	found := redeclaration.FindStringSubmatch(err.Error())
	if found == nil || q[found[1]] || len(q) >= maxProducers {
		clear(q)
		return false
	}
	q[found[1]] = true
	return true
}

// dialSTOMP tries each address once, starting at index first. It calls lost if the connection breaks.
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
	if s.Pull && s.Routes[0].Kind == message.Topic {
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
		// RabbitMQ reads the host header as the name of a virtual host, and uses its default only without that header.
		if errorFrameContains(err, "Virtual host") && !a.VirtualHostChosen {
			a.VirtualHost = ""
			socket, err = dial(ctx, identity...)
		}
		if errorFrameContains(err, "login is not specified") && login == nil { // OpenMQ has no default
			login = []string{"login", "guest", "passcode", "guest"}
			socket, err = dial(ctx, identity...)
		}
		if err == nil {
			context.AfterFunc(socket.alive, func() { lost(context.Cause(socket.alive)) })
			return &stompRemote{
				provider: p, spec: s, socket: socket, product: socket.product,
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

func (r *stompRemote) branchOwner() string                         { return noBranchOwner }
func (r *stompRemote) clusterID() string                           { return r.socket.clusterID }
func (r *stompRemote) rollBack(context.Context, batchID) error     { return nil }
func (r *stompRemote) prepared(context.Context) ([]batchID, error) { return nil, nil }

func (r *stompRemote) commit(_ context.Context, batch batchID) error {
	if !batch.ownedBy(r.provider.Name, noBranchOwner) {
		return errProviderChanged
	}
	return r.acknowledge(batch)
}

// openProducer does nothing, since STOMP has no producers.
func (r *stompRemote) openProducer(context.Context, message.Destination) error { return nil }

// nameOf returns the broker's name for a destination.
func (r *stompRemote) nameOf(d message.Destination) string {
	prefix, configured := provider.STOMPPrefix(r.provider, d.Kind)
	if !configured {
		prefix = r.product.Prefix(d.Kind)
		if d.Kind == message.Queue && r.declared[d.Name] {
			prefix = "/amq/queue/"
		}
	}
	return prefix + r.product.Name(d)
}

// errorFrameContains reports whether err is an ERROR frame that contains text.
func errorFrameContains(err error, text string) bool {
	answer, ok := errors.AsType[*stompError](err)
	return ok && strings.Contains(answer.text, text)
}
