package readiness

import (
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/cluster/poll"
	"github.com/quoratemq/quorate/cluster/replicas"
	"github.com/quoratemq/quorate/fsm/meta"
)

func TestWhatAStartingNodeWaitsFor(t *testing.T) {
	idOn := func(node string) meta.ReplicaID { return meta.ReplicaID{Node: node} }
	voter := func(node string, following bool) replicas.PeerReport {
		return replicas.PeerReport{ID: idOn(node), Voter: true, Following: following}
	}
	leading := func(peers ...replicas.PeerReport) replicas.GroupReport {
		return replicas.GroupReport{Leading: true, Applied: 100, Peers: peers}
	}
	type reports = map[string]replicas.GroupReport
	// The node is "me". Before it lost its disk it had the ID "was", and a minus marks a replica that is leaving.
	for name, c := range map[string]struct {
		replicas     string
		reports      reports
		first, later string
	}{
		"level":                {"a b me", reports{"a": leading(voter("b", true), voter("me", true)), "me": {Applied: 100}}, "", ""},
		"another is down":      {"a b me", reports{"a": leading(voter("b", false), voter("me", true)), "me": {Applied: 100}}, "", ""},
		"behind":               {"a b me", reports{"a": leading(voter("b", true), voter("me", true)), "me": {Applied: 7}}, "7 of 100", "7 of 100"},
		"out of reach":         {"a b me", reports{"a": leading(voter("b", true), voter("me", false)), "me": {Applied: 100}}, "catch up", "catch up"},
		"failing":              {"a b me", reports{"a": leading(voter("b", true), voter("me", false)), "me": {Fault: "EIO"}}, "EIO", "EIO"},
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
			l.Groups[0].Replicas = append(l.Groups[0].Replicas, meta.Replica{ReplicaID: idOn(node), State: map[bool]meta.ReplicaState{true: meta.Leaving}[leaving]})
		}
		answers := map[string]replicas.Report{}
		for node, g := range c.reports {
			answers[node] = replicas.Report{Groups: map[uint32]replicas.GroupReport{0: g}}
		}
		s, judge, now := poll.NewResult(l, answers, nil), catchUpJudge{node: "me", name: "pod-0", grace: time.Minute}, time.Now()
		for i, want := range []string{c.first, c.later} {
			if got := judge.obstacle(s, now.Add(time.Duration(i)*time.Minute)); !strings.Contains(got, want) || want == "" && got != "" {
				t.Errorf("%s, poll %d: got %q, want %q", name, i+1, got, want)
			}
		}
	}
}
