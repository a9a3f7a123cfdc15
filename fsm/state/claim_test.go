package state

import "testing"

func TestOnlyItsOwnUserLearnsWhoHoldsAName(t *testing.T) {
	b := newBulk(t)
	second := func(c Command) Result { return b.submit([][]byte{AppendCommand(nil, 2, c)}) }
	b.want(OK, &Send{Destination: queueNamed("q")}, &Claim{Name: "plain"}, &SoleClaim{Name: "id", User: "ann"})
	b.feed(1, 1)
	b.wantStored(1)
	second(&Connect{Connection: 2})
	for _, claim := range []SoleClaim{{Name: "id", User: "bob"}, {Name: "plain", User: "ann"}, {Name: "plain"}} {
		if r := second(&claim); r.Status != InUse || len(r.Data) > 0 {
			t.Errorf("%+v got %+v", claim, r)
		}
	}
	holder, _ := second(&SoleClaim{Name: "id", User: "ann"}).Holder()
	if holder != (Holder{Fence{Connection: 1, Epoch: 1}, "node"}) {
		t.Fatalf("the holder is %+v", holder)
	}
	second(&Fence{Connection: 1})
	b.want(OK, &Probe{Target{queueNamed("q")}})
	second(&holder.Fence)
	b.want(Fenced, &Send{Destination: queueNamed("q")})
	if r := second(&SoleClaim{Name: "id", User: "ann"}); r.Status != OK || b.Queues.Supply(1).Ready != 1 {
		t.Errorf("%s, %+v", r.Status, b.Queues.Supply(1))
	}
	second(&Fence{Connection: 3})
	b.wantStored(1)
	b.want(Fenced, &Connect{Connection: 3})
}
