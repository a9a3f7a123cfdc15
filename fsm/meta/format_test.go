package meta

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/jepsen/harness/hexfixture"
)

func TestStoredLogsAndSnapshotsAgree(t *testing.T) {
	var fresh [][]byte
	for _, c := range sample() {
		fresh = append(fresh, Encode(c))
	}
	for version := format.V1; version <= format.Latest; version++ {
		log, replayed := hexfixture.Lines(t, "log", version, fresh), New()
		for _, entry := range log {
			c, err := Decode(entry)
			if err != nil {
				t.Fatalf("version %d: %v", version, err)
			}
			replayed.Apply(c)
		}
		snapshot := hexfixture.Lines(t, "snapshot", version, [][]byte{replayed.Snapshot()})[0]
		restored, err := Restore(snapshot)
		if err != nil {
			t.Fatalf("version %d: %v", version, err)
		}
		if !bytes.Equal(restored.Snapshot(), replayed.Snapshot()) || restored.Layout().ClusterVersion != version {
			t.Errorf("version %d: the snapshot gives\n%x\nand the log\n%x", version, restored.Snapshot(), replayed.Snapshot())
		}
		if version == format.Latest && (!slices.EqualFunc(log, fresh, bytes.Equal) || !bytes.Equal(snapshot, replayed.Snapshot())) {
			t.Errorf("version %d is no longer written as in testdata", version)
		}
	}
}

func TestClusterVersionRisesWithTheLastMemberAndNeverFalls(t *testing.T) {
	bootstrap := Plan("c", nodes(3), 1, 3)
	l := bootstrap.Layout()
	member := func(id string, supports format.Version) Amend {
		return Amend{Members: []Member{{Node: Node{ID: id}, Supports: supports}}}
	}
	for _, step := range []struct {
		what   string
		amend  Amend
		want   format.Version
		joined int
	}{
		{"the first node speaks", member("i0", 3), 2, 3},
		{"one node has not spoken", member("i1", 3), 2, 3},
		{"an older node joins", member("late", 2), 2, 4},
		{"all but that one are upgraded", member("i2", 4), 2, 4},
		{"it is removed", Amend{Remove: []string{"late"}}, 3, 3},
		{"an older node is left out", member("later", 2), 3, 3},
		{"a member goes back", member("i0", 2), 3, 3},
		{"one more is upgraded", member("i0", 4), 3, 3},
		{"the last is upgraded", member("i1", 4), 4, 3},
	} {
		step.amend.Basis = l.Version
		if l = l.With(step.amend); l.ClusterVersion != step.want || len(l.Members) != step.joined {
			t.Fatalf("%s: version %d with %d members, want %d with %d", step.what, l.ClusterVersion, len(l.Members), step.want, step.joined)
		}
	}
}

func TestALayoutOfVersion1IsWrittenAsVersion1(t *testing.T) {
	s, err := Restore(hexfixture.Lines(t, "snapshot", format.V1, nil)[0])
	if err != nil {
		t.Fatal(err)
	}
	r := codec.NewReader(s.Layout().Append(nil, format.V1))
	r.SetVersion(format.V1)
	if l := ReadLayout(r); r.Finish() != nil || !bytes.Equal(l.Append(nil, format.V2), s.Layout().Append(nil, format.V2)) {
		t.Errorf("read %+v (%v), want %+v", l, r.Err(), s.Layout())
	}
}

func TestALeaderProposesOnlyWhatEveryMemberReads(t *testing.T) {
	command := Encode(SetAutoCreate{})
	if _, err := DecodeUnder(command, format.V2); err != nil {
		t.Error(err)
	}
	if _, err := DecodeUnder(command, format.V1); err == nil || !strings.Contains(err.Error(), "needs cluster version 2") {
		t.Errorf("a command that is too new: got %v", err)
	}
	if _, err := DecodeUnder(command[:len(command)-1], format.V2); err == nil {
		t.Error("a command that is cut short passed")
	}
}
