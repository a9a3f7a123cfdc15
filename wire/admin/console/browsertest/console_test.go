package browsertest

import (
	"context"
	"path"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

func TestMain(m *testing.M) { harness.Main(m) }

// scene is a test's page, and the cluster behind it. The first node serves the page.
type scene struct {
	page
	cluster *harness.Cluster
}

// TestConsole runs its parts in order: the first needs an empty cluster, and the last ends guest's access.
func TestConsole(t *testing.T) {
	cluster := harness.Start(t, harness.Options{Config: `repair_after = "1s"`, Proxied: true})
	tab := startBrowser(t, "http://"+cluster.Nodes[0].Address+"/")
	for _, part := range []struct {
		name string
		run  func(scene)
	}{
		{"EmptyStates", emptyStates},
		{"ErrorStates", errorStates},
		{"FaultsAreNoticed", faultsAreNoticed},
		{"Overview", overview},
		{"CreateSendAndDelete", createSendAndDelete},
		{"Messages", messages},
		{"Bodies", bodies},
		{"PurgeMoveAndSuspend", purgeMoveAndSuspend},
		{"Settings", settings},
		{"Subscriptions", subscriptions},
		{"DeadMessages", deadMessages},
		{"PurgeTakesWhatItCounted", purgeTakesWhatItCounted},
		{"CancelAndFullTarget", cancelAndFullTarget},
		{"RedriveToADeletedSubscription", redriveToADeletedSubscription},
		{"Connections", connections},
		{"Transactions", transactions},
		{"Bridges", bridges},
		{"KeyboardAndTheme", keyboardAndTheme},
		{"Failures", failures},
		{"TenThousandDestinations", tenThousandDestinations},
		{"UsersAndLogin", usersAndLogin},
	} {
		t.Run(part.name, func(t *testing.T) {
			s := scene{page{tab, t}, cluster}
			defer func() {
				for _, fault := range tab.takeFaults() {
					t.Error(fault)
				}
				if t.Failed() {
					s.picture("failed-" + path.Base(t.Name()))
				}
			}()
			part.run(s)
		})
	}
}

// context bounds the calls of one test.
func (s scene) context() context.Context {
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*wait.Timeout)
	s.t.Cleanup(cancel)
	return ctx
}

func (s scene) api() api.Client { return api.Client{Address: s.cluster.Nodes[0].Address} }

func call[Request, Answer any](s scene, route api.Route[Request, Answer], request Request) Answer {
	s.t.Helper()
	return must(route.Call(s.context(), s.api(), request))(s.t)
}

func ref(id string) api.DestinationRef { return api.DestinationRef{Destination: id} }

func (s scene) create(id string, settings map[string]string) {
	s.t.Helper()
	call(s, api.CreateDestination, api.NewDestination{DestinationRef: ref(id), Settings: settings})
}

func (s scene) wantDepth(id string, want int64) {
	s.t.Helper()
	wait.For(s.t, "the depth of "+id, func() bool { return call(s, api.GetDestination, ref(id)).Depth == want })
}

// session is on a connection of its own, which ends with the test.
func (s scene) session(mode client.AckMode, options ...client.Option) *client.Session {
	s.t.Helper()
	conn := must(client.Dial(s.context(), s.cluster.AddressList(), options...))(s.t)
	s.t.Cleanup(func() { _ = conn.Close() }) // a test may have had it cut off
	return must(conn.NewSession(s.context(), mode))(s.t)
}

// send sends n texts, numbered from 0 in the property n.
func (s scene) send(session *client.Session, to client.Destination, n int32, text string, options ...client.SendOption) {
	s.t.Helper()
	ctx := s.context()
	producer := must(session.NewProducer(ctx, to, options...))(s.t)
	for i := range n {
		m := client.NewTextMessage(text)
		m.SetProperty("n", client.IntValue(i))
		must(producer.SendAsync(ctx, m))(s.t)
	}
	check(s.t, producer.Flush(ctx))
	check(s.t, producer.Close())
}
