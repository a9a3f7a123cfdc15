package selector

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/quoratemq/quorate/fsm/message"
)

func TestIndexMissesNoMatch(t *testing.T) {
	comparisons := rapid.SampledFrom([]string{
		"a = 1", "1 = a", "a = 1.0", "a = -1", "a = 16777217", "a = 5000000000", "a = 'x'", "a = TRUE", "a <> 1", "a > 0", "a = b",
		"a = 1.5", "a = 1.5f", "a = 0.1f", "a = 0.1", "a = 0", "a = -0.0", "a = 16777216f", "a = 16777217.0", "a = 5e9", "a = 9007199254740993", "a = FALSE",
		"b = 1", "b = 'x'", "a IN ('x', 'y', 'x')", "a NOT IN ('x')", "a IS NULL", "JMSType = 'x'", "JMSCorrelationID IN ('x')",
	})
	forms := rapid.SampledFrom([]string{"%[1]s", "%s AND %s", "%s OR %s", "NOT (%s AND %s)", "(%s AND %s) AND b = 1"})
	values := rapid.SampledFrom([]message.Value{
		{}, message.Bool(true), message.Byte(1), message.Int(1), message.Int(-1), message.Long(1), message.Long(5000000000),
		message.Float(1), message.Float(16777216), message.Double(1), message.String("x"), message.String("y"), message.String("1"),
		message.Float(1.5), message.Double(1.5), message.Float(0.1), message.Double(0.1), message.Double(0), message.Int(0),
		message.Int(16777217), message.Float(5e9), message.Double(5e9), message.Double(1 << 53), message.Bool(false),
	})
	texts := rapid.SampledFrom([]string{"", "x", "y"})
	rapid.Check(t, func(t *rapid.T) {
		var index Index[*Selector]
		var filed []*Selector
		entries := map[*Selector]*Entry[*Selector]{}
		for range rapid.IntRange(1, 30).Draw(t, "steps") {
			s, err := Compile(fmt.Sprintf(forms.Draw(t, "form"), comparisons.Draw(t, "left"), comparisons.Draw(t, "right")))
			if err != nil {
				t.Fatal(err)
			}
			entries[s] = index.Add(s, s)
			filed = append(filed, s)
			if at := rapid.IntRange(0, 3*len(filed)).Draw(t, "removed"); at < len(filed) {
				index.Remove(entries[filed[at]])
				filed = slices.Delete(filed, at, at+1)
			}

			m := &message.Message{Type: texts.Draw(t, "type"), CorrelationID: texts.Draw(t, "correlation")}
			m.Properties.Set("a", values.Draw(t, "a"))
			m.Properties.Set("b", values.Draw(t, "b"))
			if repeated := values.Draw(t, "a again"); repeated.Kind() != 0 {
				m.Properties = append(m.Properties, message.Property{Name: "a", Value: repeated})
			}
			yielded := map[*Selector]bool{}
			for s := range index.Candidates(m) {
				if yielded[s] || !slices.Contains(filed, s) {
					t.Fatalf("%q came twice, or after its removal", s)
				}
				yielded[s] = true
			}
			for _, s := range filed {
				if s.Matches(m) && !yielded[s] {
					t.Fatalf("%q matches %+v, and is no candidate", s, m)
				}
			}
		}
	})
}

func shards(t testing.TB, form string) (*Index[int], *message.Message) {
	index, m := new(Index[int]), new(message.Message)
	for shard := range 100 {
		s, err := Compile(fmt.Sprintf(form, shard))
		if err != nil {
			t.Fatal(err)
		}
		index.Add(s, shard)
	}
	m.Properties.Set("shard", message.Int(7))
	m.Properties.Set("name", message.String("7"))
	m.Properties.Set("weight", message.Double(7))
	m.Properties.Set("p7", message.Bool(true))
	m.Properties.Set("region", message.String("eu"))
	return index, m
}

func TestIndexLeavesOutOtherValues(t *testing.T) {
	for _, form := range []string{"shard = %d", "size > 1 AND '%d' = name", "name IN ('%d', 'other')",
		"shard = %d.0", "shard = %d OR shard = -1", "weight = %d", "p%d = TRUE"} {
		index, m := shards(t, form)
		if got := slices.Collect(index.Candidates(m)); !slices.Equal(got, []int{7}) {
			t.Errorf("%s: the candidates are %v", form, got)
		}
	}
}

func TestIndexTellsConjunctionsApartByWhatDiffers(t *testing.T) {
	index, m := shards(t, "region = 'eu' AND shard = %d")
	if got := slices.Collect(index.Candidates(m)); len(got) > 2 || !slices.Contains(got, 7) {
		t.Errorf("the candidates are %v", got)
	}
}

func BenchmarkIndexOf100(b *testing.B) {
	index, m := shards(b, "shard = %d")
	b.ReportAllocs()
	for b.Loop() {
		for shard := range index.Candidates(m) {
			if shard != 7 {
				b.Fatal(shard)
			}
		}
	}
}
