package session

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/quoratemq/quorate/fsm/message"
)

// plainReceiver is what the deliveries of these tests belong to.
var plainReceiver = &Receiver{queue: "q"}

// newDelivery adds a delivery with the next tag.
func newDelivery(u *unsettled, lastTag *uint64, id message.ID) *delivery {
	*lastTag++
	d := &delivery{id: id, tag: *lastTag, order: *lastTag, consumer: &consumer{receiver: plainReceiver}}
	u.add(d)
	return d
}

func TestUnsettledAgreesWithAList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var u unsettled
		var lastTag uint64
		var model []*delivery
		ids := rapid.Map(rapid.ByteMax(5), func(b byte) message.ID { return message.ID{b} })
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				for _, id := range rapid.SliceOfN(ids, 1, 40).Draw(t, "IDs") {
					model = append(model, newDelivery(&u, &lastTag, id))
				}
			},
			"find": func(t *rapid.T) {
				asked := rapid.SliceOfN(ids, 1, 4).Draw(t, "IDs")
				got, want := make([]*delivery, len(asked)), make([]*delivery, len(asked))
				latest := rapid.SampledFrom([]stage{awaited, inTransaction}).Draw(t, "latest stage")
				u.find(latest, asked, func(i int, d *delivery) { got[i] = d })
				for i, id := range asked {
					if at := slices.IndexFunc(model, func(d *delivery) bool { return d.id == id && d.stage <= latest && !slices.Contains(want, d) }); at >= 0 {
						want[i] = model[at]
					}
				}
				if !slices.Equal(got, want) {
					t.Fatalf("it found %v, and the oldest are %v", got, want)
				}
			},
			"advance": func(t *rapid.T) {
				for range min(rapid.IntRange(1, 60).Draw(t, "count"), len(model)) {
					at := rapid.IntRange(0, len(model)-1).Draw(t, "at")
					d, to := model[at], rapid.SampledFrom([]stage{settled, settled, inTransaction}).Draw(t, "to")
					if u.advance(d, to); to == settled {
						model = slices.Delete(model, at, at+1)
					}
					if found := u.get(d.tag); (found == d) == (to == settled) {
						t.Fatalf("at stage %d its tag finds %v", to, found)
					}
				}
			},
			"": func(t *rapid.T) {
				if got := u.all(); !slices.Equal(got, model) || u.count != len(model) {
					t.Fatalf("it yields %d and counts %d, of %d", len(got), u.count, len(model))
				}
				var want []Tag
				for _, d := range model {
					if d.stage == awaited && d.tag <= lastTag/2 {
						want = append(want, Tag{plainReceiver, d.tag})
					}
				}
				if got := u.appendAwaited(nil, lastTag/2); !slices.Equal(got, want) {
					t.Fatalf("the awaited ones are %v, not %v", want, got)
				}
			},
		})
	})
}

// A list that had to be walked would keep this busy for many minutes, and with it a node's partition session.
func TestMessagesWithOneIDTakeLinearTime(t *testing.T) {
	const count = 400_000
	r, lastTag := &Receiver{pipe: &pipeline{}}, uint64(0)
	u := &r.unsettled
	other := newDelivery(u, &lastTag, message.ID{1}) // so that no search is in order
	for range count {
		newDelivery(u, &lastTag, message.ID{})
	}
	seen := Seen{Exact: true, Tags: r.Find([]Tag{{r, other.tag}}, make([]message.ID, count-1), false)}
	if unseen, _ := u.unseen(seen, false); len(unseen) != 1 || unseen[0].tag != lastTag {
		t.Fatalf("%d are unseen, want the last alone", len(unseen))
	}
	for range count {
		u.accept(u.oldest(message.ID{}), inTransaction)
	}
	for _, d := range slices.Backward(slices.Clone(u.list)) {
		u.advance(d, settled)
	}
	if u.count != 0 {
		t.Fatal("some are left")
	}
}
