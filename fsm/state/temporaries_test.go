package state

import (
	"fmt"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
)

func TestAnUnscopedNameLeadsOnlyToItsSoleUser(t *testing.T) {
	r, next := newReplica(), uint64(1)
	entry := func(build func(*Entry)) {
		e := NewEntry(1000, 0)
		build(e)
		if err := r.Apply(next, e.Bytes()); err != nil {
			t.Fatal(err)
		}
	}
	run := func(commands ...Command) {
		for _, c := range commands {
			entry(func(e *Entry) { e.Commands(1, next, next-1, [][]byte{AppendCommand(nil, 1, c)}) })
			next++
		}
	}
	name := queueNamed(message.TemporaryPrefix + "replies")
	use := func(d message.Destination) { run(&CreateTemporary{Target{d}}, &DestroyTemporary{Target{d}}) }
	want := func(when, user string) {
		t.Helper()
		if r.restart(t); r.temporaries.soleUser(name) != user {
			t.Fatalf("%s: the name leads to %q, want %q", when, r.temporaries.soleUser(name), user)
		}
	}
	entry(func(e *Entry) { e.OpenSession(1, "node") })
	run(&Connect{Connection: 1, Epoch: 1})
	use(name.ScopedTo("bob"))
	run(&CreateTemporary{Target{name.ScopedTo("bob")}})
	want("with one user", "bob")
	use(name.ScopedTo("ann"))
	want("with two", "")

	for i := range maxFormer + 1 {
		use(queueNamed(fmt.Sprint(name.Name, i)).ScopedTo("bob"))
	}
	if want("after bob has used many names", ""); len(r.temporaries.former["bob"]) != maxFormer {
		t.Errorf("%d of his names are kept", len(r.temporaries.former["bob"]))
	}
	for range formerCleanups {
		entry(func(e *Entry) { e.Cleanup() })
	}
	if want("a day later", "bob"); len(r.temporaries.users) != 1 || len(r.temporaries.former) != 0 {
		t.Errorf("%d names are left", len(r.temporaries.users))
	}
}
