package cluster

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/storage/vfs"
)

// behind returns why the node has not caught up, or "".
func (n *testNode) behind() string {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	if err := n.AwaitCaughtUp(ctx); err != nil {
		return err.Error()
	}
	return ""
}

// heldDisk keeps appends to existing segments waiting until release is closed.
type heldDisk struct {
	vfs.FS
	release chan struct{}
}

type heldFile struct {
	vfs.File
	release chan struct{}
}

func (d heldDisk) Open(path string) (vfs.File, error) {
	f, err := d.FS.Open(path)
	return heldFile{f, d.release}, err
}

func (f heldFile) Append(offset int64, padding int, parts ...[]byte) error {
	<-f.release
	return f.File.Append(offset, padding, parts...)
}

func TestNodeThatIsBehindServesClientsButHasNotCaughtUp(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3, func(c *Config) { c.Partitions, c.quorumGrace = 1, 200*time.Millisecond })
	stays, returns := nodes[0], nodes[2]
	for _, n := range nodes {
		n.must(n.AwaitCaughtUp(n.patient()))
	}
	stays.must(returns.Close())
	load := startTraffic(stays)
	stays.await("some messages", func() bool { return stays.Status(t.Context()).Queues[0].Ready > 3 })
	missed := stays.member.replica(1).group.Status().Applied

	disk := heldDisk{vfs.OS, make(chan struct{})}
	release := sync.OnceFunc(func() { close(disk.release) })
	defer release()
	returns.settings.fs = disk
	awaitReady(returns.start(stays))
	returns.await("its lag", func() bool { return strings.Contains(returns.behind(), "partition-1 to catch up") })

	release()
	returns.must(returns.AwaitCaughtUp(returns.patient())) // while the traffic goes on
	if applied := returns.member.replica(1).group.Status().Applied; applied < missed {
		t.Errorf("caught up at entry %d of %d", applied, missed)
	}
	load.verify(stays)
	if reason := stays.behind(); reason != "" {
		t.Errorf("a node that kept running is now %s", reason)
	}
}

func TestWhatAStartingNodeWaitsFor(t *testing.T) {
	seat := func(node string) meta.ReplicaID { return meta.ReplicaID{Node: node} }
	voter := func(node string, following bool) peerReport {
		return peerReport{seat: seat(node), voter: true, following: following}
	}
	leading := func(peers ...peerReport) groupReport { return groupReport{leading: true, applied: 100, peers: peers} }
	type reports = map[string]groupReport
	// The node is "me". Its former self has the ID "was", and a minus marks a replica that is leaving.
	for name, c := range map[string]struct {
		replicas     string
		reports      reports
		first, later string
	}{
		"level":                {"a b me", reports{"a": leading(voter("b", true), voter("me", true)), "me": {applied: 100}}, "", ""},
		"another is down":      {"a b me", reports{"a": leading(voter("b", false), voter("me", true)), "me": {applied: 100}}, "", ""},
		"behind":               {"a b me", reports{"a": leading(voter("b", true), voter("me", true)), "me": {applied: 7}}, "7 of 100", "7 of 100"},
		"out of reach":         {"a b me", reports{"a": leading(voter("b", true), voter("me", false)), "me": {applied: 100}}, "catch up", "catch up"},
		"failing":              {"a b me", reports{"a": leading(voter("b", true), voter("me", false)), "me": {fault: "EIO"}}, "EIO", "EIO"},
		"being rebuilt":        {"a b me", reports{"a": leading(voter("b", true)), "me": {}}, "new replica", "new replica"},
		"back without a disk":  {"a b was", reports{"a": leading(voter("b", true), voter("was", false))}, "new replica", "new replica"},
		"taking over":          {"a b -c me", reports{"a": leading(voter("b", true), voter("c", true)), "b": {}, "c": {}, "me": {}}, "", ""},
		"before it is missed":  {"a b was", reports{"a": leading(voter("b", true), voter("was", true)), "b": {}}, "new replica", "new replica"},
		"not its group":        {"a b c", reports{}, "", ""},
		"without a majority":   {"a b me", reports{"me": {}}, "elect", ""},
		"nobody leads":         {"a b me", reports{"a": {}, "b": {}, "me": {}}, "elect", ""},
		"the leader is silent": {"a b me", reports{"b": {}, "me": {}}, "elect", "elect"},
	} {
		l := &meta.Layout{Groups: make([]meta.Group, 1), Members: []meta.Member{{Node: meta.Node{ID: "was", Name: "pod-0"}}}}
		for node := range strings.FieldsSeq(c.replicas) {
			node, leaving := strings.CutPrefix(node, "-")
			l.Groups[0].Replicas = append(l.Groups[0].Replicas, meta.Replica{ReplicaID: seat(node), State: map[bool]meta.ReplicaState{true: meta.Leaving}[leaving]})
		}
		answers := map[string]report{}
		for node, g := range c.reports {
			answers[node] = report{groups: map[uint32]groupReport{0: g}}
		}
		s, judge, now := newSurvey(l, answers, nil), catchUpJudge{node: "me", name: "pod-0", grace: time.Minute}, time.Now()
		for i, want := range []string{c.first, c.later} {
			if got := judge.obstacle(&s, now.Add(time.Duration(i)*time.Minute)); !strings.Contains(got, want) || want == "" && got != "" {
				t.Errorf("%s, survey %d: got %q, want %q", name, i+1, got, want)
			}
		}
	}
}
