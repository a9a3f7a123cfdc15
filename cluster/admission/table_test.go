package admission

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

type rig struct {
	*Table
	t       *testing.T
	evicted []string
}

func onFakeClock(t *testing.T, limits Limits, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) { test(&rig{Table: NewTable(limits), t: t}) })
}

func (r *rig) admit(ip, name string) *Ticket {
	remote := net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.MustParseAddr(ip), 1))
	k, _ := r.Admit(r.t.Context(), remote, func() { r.evicted = append(r.evicted, name) })
	return k
}

func (r *rig) wantEvicted(names ...string) {
	r.t.Helper()
	if !slices.Equal(r.evicted, names) {
		r.t.Fatalf("evicted %v, want %v", r.evicted, names)
	}
	r.evicted = nil
}

func TestTheSourceWithTheMostLosesItsOldest(t *testing.T) {
	onFakeClock(t, Limits{Total: 5, Clients: 1}, func(r *rig) {
		r.admit("2001:db8::1", "client").LoggedIn()
		r.admit("192.0.2.1", "quiet")
		for i := range 5 {
			r.admit(fmt.Sprint("2001:db8::", i+1), fmt.Sprint(i)) // one /64
		}
		r.wantEvicted("0", "1")
		r.admit("2001:db8:0:1::1", "another /64")
		r.admit("::ffff:192.0.2.1", "the same as quiet")
		r.admit("192.0.2.2", "last")
		r.wantEvicted("2", "3", "quiet")
	})
}

func TestABurstFromOneSourceWaitsWhileItLogsIn(t *testing.T) {
	onFakeClock(t, Limits{Pending: 10, Grace: time.Second}, func(r *rig) {
		for range 5000 {
			time.AfterFunc(500*time.Millisecond, r.admit("192.0.2.1", "honest").LoggedIn)
		}
		r.wantEvicted()
	})
}

func TestABurstWaitsAlthoughAllBeforeItLoggedInAtOnce(t *testing.T) {
	onFakeClock(t, Limits{Pending: 1, Grace: time.Second}, func(r *rig) {
		for range 20 {
			time.AfterFunc(500*time.Millisecond, r.admit("192.0.2.1", "honest").LoggedIn)
		}
		r.wantEvicted()
	})
}

func TestStrangersDelayNewcomersOnlyBriefly(t *testing.T) {
	onFakeClock(t, Limits{Pending: 10, Grace: time.Second}, func(r *rig) {
		began := time.Now()
		for range 5000 {
			r.admit("192.0.2.1", "silent")
		}
		if waited := time.Since(began); waited > burstPause || len(r.evicted) != 4990 {
			t.Fatalf("waited %v and evicted %d", waited, len(r.evicted))
		}
	})
}

func TestBusyConnectionsOutlastPendingOnesButLeaveRoom(t *testing.T) {
	onFakeClock(t, Limits{Total: 6, Clients: 2}, func(r *rig) {
		done := r.admit("192.0.2.1", "busy").Busy()
		for i := range 6 {
			r.admit("192.0.2.1", fmt.Sprint(i))
		}
		r.wantEvicted("0")
		done()
		r.SetLimits(Limits{Total: 1})
		r.wantEvicted("1", "2", "3", "4", "5")

		r.SetLimits(Limits{Total: 3, Clients: 1})
		r.admit("192.0.2.1", "older").Busy()
		r.admit("192.0.2.1", "newer").Busy()
		r.admit("192.0.2.1", "newcomer")
		r.wantEvicted("newer")
	})
}

func TestLowerLimitsEvictTheNewestClients(t *testing.T) {
	onFakeClock(t, Limits{}, func(r *rig) {
		var tickets []*Ticket
		for i := range 4 {
			tickets = append(tickets, r.admit("192.0.2.1", fmt.Sprint(i)))
			tickets[i].LoggedIn()
		}
		r.SetLimits(Limits{Total: 3, Clients: 2})
		r.wantEvicted("3", "2")
		for _, k := range tickets {
			k.Leave()
		}
		if left := len(r.sources) + len(r.ranks) + r.clients.Len() + r.pending; left != 0 {
			t.Errorf("%d records are left", left)
		}
	})
}

// talkative is a client whose bytes are always there.
type talkative struct{ net.Conn }

func (talkative) Read(p []byte) (int, error) { return len(p), nil }

func TestHandshakesComputeInTurnsAndSourcesAlternate(t *testing.T) {
	onFakeClock(t, Limits{}, func(r *rig) {
		var computing, finished atomic.Int64
		shake := func(k *Ticket, client net.Conn) {
			conn, done := k.Paced(client, time.Now().Add(time.Hour))
			defer done()
			if _, err := conn.Read(make([]byte, 1)); err == nil {
				if computing.Add(1) > processors() {
					t.Error("too many compute at once")
				}
				time.Sleep(time.Millisecond)
				computing.Add(-1)
				finished.Add(1)
			}
		}
		silent, other := net.Pipe()
		defer other.Close()
		for range 1000 {
			go shake(r.admit("192.0.2.1", "silent"), silent)
			go shake(r.admit("192.0.2.1", "many"), talkative{})
		}
		synctest.Wait()
		if shake(r.admit("192.0.2.2", "one"), talkative{}); finished.Load() > 4*processors() {
			t.Errorf("it waited for %d others", finished.Load())
		}
		time.Sleep(time.Minute)
	})
}
