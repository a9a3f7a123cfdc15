package data

import (
	"strings"
	"testing"

	"github.com/quoratemq/quorate/fsm/recovery"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

func TestATornTransactionIsNamedByItsXIDWhoeverOwnsIt(t *testing.T) {
	xid, err := packet.XID{Format: 7, Global: "g", Branch: "b"}.Append(nil)
	if err != nil {
		t.Fatal(err)
	}
	for owner, want := range map[string]string{"": `XID 7 "g" "b": `, "\xffann\xff": `XID 7 "g" "b" of ann: `} {
		if got := describeSuspect(recovery.Suspect{XID: owner + string(xid)}); !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want it to begin with %q", got, want)
		}
	}
}
