package state

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/jepsen/harness/allocation"
)

// checkSurvives audits a replica, and then ends all that can end, which walks every structure once more.
func checkSurvives(t *testing.T, r *replica) {
	audit(t, r.State)
	before := r.Snapshot().Digest()
	if r.restart(t); r.Snapshot().Digest() != before {
		t.Fatal("a snapshot restores to another state")
	}
	e := NewEntry(1<<62, 0)
	for _, id := range r.Clients.Sessions() {
		e.ExpireSession(id)
	}
	for range temporaryCleanups {
		e.Cleanup()
	}
	r.apply(t, e.Bytes())
	audit(t, r.State)
}

// FuzzEntry applies any bytes to a busy state. They are an error, or they leave it sound.
func FuzzEntry(f *testing.F) {
	log := richLog()
	for i, entry := range log {
		f.Add(uint8(i), entry)
	}
	f.Fuzz(func(t *testing.T, after uint8, entry []byte) {
		allocation.Bound(t, allocation.Usual)
		r := replay(t, log[:min(int(after), len(log))])
		r.log = append(r.log, entry)
		if r.Apply(uint64(len(r.log)), entry) == nil {
			checkSurvives(t, r)
		}
	})
}

// sanitized returns what a leader would propose for the commands.
func sanitized(commands [][]byte) [][]byte {
	proposed := make([][]byte, len(commands))
	for i, command := range commands {
		proposed[i], _ = new(Decoder).Sanitize(command, format.Latest)
	}
	return proposed
}

// FuzzCommands runs length-prefixed commands. Once a leader has sanitized them, no bytes may stop a replica.
func FuzzCommands(f *testing.F) {
	var all []byte
	for _, golden := range goldenCommands {
		one := codec.AppendBytes(nil, AppendCommand(nil, 1, golden.command))
		f.Add(one)
		if _, ends := golden.command.(*Disconnect); !ends {
			all = append(all, one...)
		}
	}
	f.Add(all)
	log := richLog()
	f.Fuzz(func(t *testing.T, data []byte) {
		allocation.Bound(t, allocation.Usual)
		r := replay(t, log)
		var commands [][]byte
		for in := codec.NewReader(data); in.Len() > 0; {
			command := in.Bytes()
			var forecast Forecast
			r.Forecast(&forecast, 1, command, noLimit)
			for _, id := range forecast.Fed {
				if r.Queues.byID[id] == nil {
					t.Fatalf("%x feeds queue %d, which does not exist", command, id)
				}
			}
			if handle, decoded, err := DecodeCommand(command); err == nil {
				again, same, err := DecodeCommand(AppendCommand(nil, handle, decoded))
				if err != nil || again != handle || !reflect.DeepEqual(same, decoded) {
					t.Fatalf("%s comes back as %s, %v", described{decoded}, described{same}, err)
				}
			}
			commands = append(commands, command)
		}
		applied, _, _ := r.Clients.Progress(1)
		e := NewEntry(2000, 0)
		e.Commands(1, applied+1, 0, sanitized(commands))
		if r.apply(t, e.Bytes()); len(r.results) != len(commands) {
			t.Fatalf("%d commands had %d results", len(commands), len(r.results))
		}
		checkSurvives(t, r)
	})
}

// FuzzRestore reads any bytes. What it accepts can be written, and read back the same.
func FuzzRestore(f *testing.F) {
	f.Add(written(f, New().Snapshot()))
	f.Add(written(f, replay(f, richLog()).Snapshot()))
	f.Fuzz(func(t *testing.T, data []byte) {
		allocation.Bound(t, allocation.Usual)
		s, err := Restore(bytes.NewReader(data))
		if err != nil {
			return
		}
		r := &replica{State: s}
		before := r.Snapshot().Digest()
		if r.restart(t); r.Snapshot().Digest() != before {
			t.Fatal("a snapshot restores to another state")
		}
	})
}
