package checker

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/history"
	"github.com/quoratemq/quorate/storage/vfs/faulty"
)

// parse reads operations, parted by semicolons, that happen one after another:
// PROCESS KIND MESSAGE, then any of an outcome, "flagged", and KEY=VALUE.
func parse(t *testing.T, script string) (ops []history.Op) {
	for i, line := range strings.Split(script, ";") {
		words := strings.Fields(line)
		at := time.Duration(i+1) * time.Second
		op := history.Op{Process: words[0], Kind: history.Kind(words[1]), Outcome: history.OK, Start: at, End: at + time.Millisecond, Deliveries: 1}
		op.Message, _ = strconv.Atoi(words[2])
		source := "q"
		for _, word := range words[3:] {
			key, value, _ := strings.Cut(word, "=")
			number, _ := strconv.Atoi(value)
			switch key {
			case "failed", "unknown":
				op.Outcome = history.Outcome(key)
			case "flagged":
				op.Redelivered = true
			case "count":
				op.Deliveries = number
			case "tx":
				op.Transaction = number
			case "worth":
				op.Amount = number
			case "due":
				op.Due = time.Duration(number) * time.Second
			case "until":
				op.End = time.Duration(number) * time.Second
			case "key":
				op.OrderingKey = value
			case "in":
				source = value
			default:
				t.Fatalf("unknown word %q", word)
			}
		}
		if op.Kind == history.Send {
			op.To = strings.Split(source, ",")
		} else {
			op.From = source
		}
		ops = append(ops, op)
	}
	return ops
}

func kinds(found []Anomaly) (all []Kind) {
	for _, a := range found {
		all = append(all, a.Kind)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func TestCheckersNameExactlyWhatIsWrong(t *testing.T) {
	const (
		deposit  = "p send 1 tx=1 worth=5; a receive 1;"
		transfer = deposit + "a ack 1 tx=2 worth=5 OUTCOME; a send 2 tx=2 worth=2 OUTCOME; a send 3 tx=2 worth=3 OUTCOME"
		take1    = "; z receive 1 count=2 flagged; z ack 1 tx=5 worth=5"
		take2    = "; z receive 2; z ack 2 tx=3 worth=2"
		take3    = "; z receive 3; z ack 3 tx=4 worth=3"
		ordered  = "p send 1 key=x; p send 2 key=x;"
	)
	told := func(outcome string) string { return strings.ReplaceAll(transfer, "OUTCOME", outcome) }
	for name, test := range map[string]struct {
		check  Checker
		script string
		want   []Kind
	}{
		"consumed":                     {Delivery, "p send 1; a receive 1; a ack 1", nil},
		"unknown send arrives":         {Delivery, "p send 1 unknown; a receive 1; a ack 1 unknown", nil},
		"unknown send does not":        {Delivery, "p send 1 unknown; p send 2 failed", nil},
		"never received":               {Delivery, "p send 1", []Kind{Lost}},
		"gone after a refused ack":     {Delivery, "p send 1 unknown; a receive 1; a ack 1 failed", []Kind{Lost}},
		"one subscription misses it":   {Delivery, "p send 1 in=q,r; a receive 1; a ack 1", []Kind{Lost}},
		"never sent":                   {Delivery, "a receive 1; a ack 1", []Kind{Phantom}},
		"refused send arrives":         {Delivery, "p send 1 failed; a receive 1; a ack 1", []Kind{Phantom}},
		"past the wrong selector":      {Delivery, "p send 1 in=red; a receive 1 in=blue; a ack 1 in=blue", []Kind{Phantom, Lost}},
		"flagged repeat":               {Delivery, "p send 1; a receive 1; b receive 1 count=2 flagged; b ack 1", nil},
		"repeat without the flag":      {Delivery, "p send 1; a receive 1; b receive 1 count=2; b ack 1", []Kind{Unflagged}},
		"repeat with the same count":   {Delivery, "p send 1; a receive 1; b receive 1 flagged; b ack 1", []Kind{Unflagged}},
		"count falls":                  {Delivery, "p send 1; a receive 1 count=3 flagged; a receive 1 count=2 flagged; a ack 1", []Kind{Unflagged}},
		"back after its ack":           {Delivery, "p send 1; a receive 1; a ack 1; a receive 1 count=2 flagged", []Kind{Duplicated}},
		"stale copy in a buffer":       {Delivery, "p send 1; b receive 1 count=2 flagged; b ack 1; a receive 1", nil},
		"back for another, provably":   {Delivery, "p send 1; a receive 1; a ack 1; p send 2; b receive 2; b ack 2; b receive 1 count=2 flagged", []Kind{Duplicated}},
		"one key stored once":          {Delivery, "p send 1; r send 1; a receive 1; a ack 1", nil},
		"one key stored twice":         {Delivery, "p send 1; r send 1; a receive 1; a ack 1; a receive 1", []Kind{Duplicated, Unflagged}},
		"swapped":                      {Delivery, ordered + "a receive 2; a receive 1; a ack 1; a ack 2", []Kind{Reordered}},
		"swapped across ordering keys": {Delivery, "p send 1 key=x; p send 2 key=y; a receive 2; a receive 1; a ack 1; a ack 2", nil},
		"group moves when it is idle":  {Delivery, ordered + "a receive 1; a ack 1; b receive 2; b ack 2", nil},
		"group with two consumers":     {Delivery, ordered + "a receive 1; b receive 2; a ack 1; b ack 2", []Kind{Reordered}},
		"client error":                 {Delivery, "a client-error 0", []Kind{ClientError}},
		"on time":                      {NotEarly(0), "p send 1 due=2; a receive 1", nil},
		"early":                        {NotEarly(time.Second), "p send 1 due=4; a receive 1", []Kind{Early}},
		"early by a fast clock":        {NotEarly(2 * time.Second), "p send 1 due=4; a receive 1", nil},
		"transfer":                     {Transfers, told("") + take2 + take3, nil},
		"unknown transfer commits":     {Transfers, told("unknown") + take2 + take3, nil},
		"unknown transfer does not":    {Transfers, told("unknown") + take1, nil},
		"unknown transfer only takes":  {Transfers, told("unknown"), []Kind{Lost, Unbalanced}},
		"half of the sends":            {Transfers, told("unknown") + take2, []Kind{Lost, Torn, Unbalanced}},
		"sends without the ack":        {Transfers, told("") + take2 + take3 + take1, []Kind{Unbalanced, Duplicated}},
		"failed transfer takes effect": {Transfers, told("failed") + take2 + take3, []Kind{Phantom, Lost}},
		"concurrent sends":             {Linearizable, "p send 1 until=3; r send 2; a receive 2; a receive 1", nil},
		"unknown send comes late":      {Linearizable, "p send 1 unknown; r send 2; a receive 2; a receive 1", nil},
		"later send overtakes":         {Linearizable, "p send 1; r send 2; a receive 2; a receive 1", []Kind{NotLinearizable}},
	} {
		found := test.check(parse(t, test.script))
		if slices.Sort(test.want); !slices.Equal(kinds(found), test.want) {
			t.Errorf("%s: want %q, got %v", name, test.want, found)
		}
	}
}

func TestEvidenceIsTheSmallestOffendingPart(t *testing.T) {
	var script []string
	for i := range 200 {
		script = append(script, "p send "+strconv.Itoa(i))
	}
	for i := range 200 {
		script = append(script, "a receive "+strconv.Itoa(i))
	}
	script[277], script[278] = script[278], script[277]
	found := Linearizable(parse(t, strings.Join(script, ";")))
	if len(found) != 1 || len(found[0].Evidence) != 4 || found[0].Evidence[0].Message != 77 || found[0].Evidence[1].Message != 78 {
		t.Errorf("got %v", found)
	}
}

func TestReplicasMustAgree(t *testing.T) {
	good := faulty.Replica{Group: "p", Applied: 7, Digest: "x"}
	for want, other := range map[string]faulty.Replica{
		"":                   good,
		"replicas differ":    {Group: "p", Applied: 7, Digest: "y"},
		"b has y at entry 6": {Group: "p", Applied: 6, Digest: "y"},
		"not all applied":    {Group: "other"},
		"1 unfinished":       {Group: "p", Applied: 7, Digest: "x", Unfinished: 1},
	} {
		found := Replicas(map[string][]faulty.Replica{"a": {good}, "b": {other}}, map[string]int{"p": 2})
		if (want == "") != (len(found) == 0) || len(found) > 0 && !strings.Contains(found[0].String(), want) {
			t.Errorf("want %q, got %v", want, found)
		}
	}
}
