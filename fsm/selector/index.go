package selector

import (
	"iter"
	"math"
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
)

// Index narrows many selectors down to those that could match a message. It indexes each by a comparison that must
// hold, if it has one: a field's equality with a literal, with one of a list, or with one of several joined by OR.
// The zero value is empty. It is not safe for concurrent use, even to read.
type Index[T any] struct {
	fields    map[fieldID]*indexedField[T]
	unindexed bucket[T]
	lookups   uint64
}

// fieldID names a property or a header.
type fieldID struct {
	op   operator
	name string
}

type indexedField[T any] struct {
	all     bucket[T]
	byValue map[value]bucket[T]
	seen    uint64 // the last look-up that used it, since a message can repeat a property
}

// Entry is an owner's place in an Index.
type Entry[T any] struct {
	requirement
	// members has one for each of the values, and then one for the field's list of all or for the unindexed.
	members []member[T]
}

// bucket is a list in no order, which loses a member in constant time.
type bucket[T any] []*member[T]

type member[T any] struct {
	owner T
	at    int
}

func (b bucket[T]) with(m *member[T], owner T) bucket[T] {
	m.owner, m.at = owner, len(b)
	return append(b, m)
}

func (b bucket[T]) without(m *member[T]) bucket[T] {
	last := len(b) - 1
	b[m.at], b[last].at = b[last], m.at
	b[last] = nil
	return b[:last]
}

// Add indexes an owner by its selector, which may be nil.
func (x *Index[T]) Add(s *Selector, owner T) *Entry[T] {
	e := new(Entry[T])
	if s != nil {
		e.requirement = s.root.requirement(x.crowding)
	}
	e.members = make([]member[T], len(e.values)+1)
	last := &e.members[len(e.values)]
	if len(e.values) == 0 {
		x.unindexed = x.unindexed.with(last, owner)
		return e
	}
	if x.fields == nil {
		x.fields = map[fieldID]*indexedField[T]{}
	}
	if x.fields[e.field] == nil {
		x.fields[e.field] = &indexedField[T]{byValue: map[value]bucket[T]{}}
	}
	f := x.fields[e.field]
	f.all = f.all.with(last, owner)
	for i, v := range e.values {
		f.byValue[v] = f.byValue[v].with(&e.members[i], owner)
	}
	return e
}

// crowding counts the owners that one with a requirement would share its buckets with.
func (x *Index[T]) crowding(r requirement) (owners int) {
	if f := x.fields[r.field]; f != nil {
		for _, v := range r.values {
			owners += len(f.byValue[v])
		}
	}
	return owners
}

// Remove undoes an Add.
func (x *Index[T]) Remove(e *Entry[T]) {
	last := &e.members[len(e.values)]
	if len(e.values) == 0 {
		x.unindexed = x.unindexed.without(last)
		return
	}
	f := x.fields[e.field]
	for i, v := range e.values {
		if f.byValue[v] = f.byValue[v].without(&e.members[i]); len(f.byValue[v]) == 0 {
			delete(f.byValue, v)
		}
	}
	if f.all = f.all.without(last); len(f.all) == 0 {
		delete(x.fields, e.field)
	}
}

// Reads reports whether Candidates looks at its message.
func (x *Index[T]) Reads() bool { return len(x.fields) > 0 }

// Candidates yields, once each and in no order, every owner whose selector matches m, and maybe others.
func (x *Index[T]) Candidates(m *message.Message) iter.Seq[T] {
	return func(yield func(T) bool) {
		if !x.unindexed.each(yield) || !x.Reads() {
			return
		}
		x.lookups++
		for _, p := range m.Properties {
			if !x.candidates(fieldID{opProperty, p.Name}, propertyValue(p.Value)).each(yield) {
				return
			}
		}
		correlated := x.candidates(fieldID{op: opCorrelationID}, optionalString(m.CorrelationID))
		if f := x.fields[fieldID{op: opCorrelationID}]; f != nil && m.RequestID != "" {
			correlated = f.all // it equals two values, and one selector may be filed under both
		}
		_ = correlated.each(yield) && x.candidates(fieldID{op: opType}, optionalString(m.Type)).each(yield)
	}
}

func (b bucket[T]) each(yield func(T) bool) (more bool) {
	for _, m := range b {
		if !yield(m.owner) {
			return false
		}
	}
	return true
}

func (x *Index[T]) candidates(field fieldID, v value) bucket[T] {
	f := x.fields[field]
	if f == nil || f.seen == x.lookups {
		return nil
	}
	f.seen = x.lookups
	if key, ok := v.indexKey(); ok {
		return f.byValue[key]
	}
	return f.all
}

// indexKey gives all the values that equal v one form. A large floating-point number has none, because it equals
// every integer that rounds to it.
func (v value) indexKey() (key value, ok bool) {
	if !v.numeric() {
		return v, true
	}
	if v.kind < floatKind {
		return exact(longKind, v.bits), true
	}
	f, exactBelow := v.widen(v.kind), float64(1<<53)
	if v.kind == floatKind {
		exactBelow = 1 << 24
	}
	switch {
	case f != math.Trunc(f):
		return approximate(doubleKind, f), true
	case math.Abs(f) < exactBelow:
		return exact(longKind, int64(f)), true
	}
	return value{}, false
}

// requirement says that a field must have one of some distinct values. Without values it says nothing.
type requirement struct {
	field  fieldID
	values []value
}

// requirement returns what must hold for n to be true. Of a conjunction's it takes the least crowded, so that
// selectors such as "region = 'eu' AND account = 7" are told apart by the account.
func (n *node) requirement(crowding func(requirement) int) (r requirement) {
	switch {
	case n.op == opAnd:
		least := math.MaxInt
		for _, operand := range n.operands {
			if other := operand.requirement(crowding); len(other.values) > 0 && crowding(other) < least {
				r, least = other, crowding(other)
			}
		}
	case n.op == opOr:
		listed := map[value]bool{}
		for i, operand := range n.operands {
			other := operand.requirement(crowding)
			if len(other.values) == 0 || i > 0 && other.field != r.field {
				return requirement{}
			}
			r.field = other.field
			for _, v := range other.values {
				if !listed[v] {
					listed[v], r.values = true, append(r.values, v)
				}
			}
		}
	case n.op == opEqual:
		for i, side := range n.operands {
			if other := n.operands[1-i]; side.indexable() && other.op == opLiteral {
				if key, ok := other.literal.indexKey(); ok {
					return requirement{side.field(), []value{key}}
				}
			}
		}
	case n.op == opIn && !n.negated && n.operands[0].indexable():
		r.field = n.operands[0].field()
		for _, text := range slices.Compact(slices.Clone(n.set)) {
			r.values = append(r.values, stringValue(text))
		}
	}
	return r
}

func (n *node) field() fieldID {
	if n.op == opProperty {
		return fieldID{n.op, n.name}
	}
	return fieldID{op: n.op}
}

func (n *node) indexable() bool {
	return n.op == opProperty || n.op == opCorrelationID || n.op == opType
}
