package selector

import (
	"iter"
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
)

// Index narrows many selectors down to those that could match a message. It
// indexes each by a comparison that must hold, if it has one: a field's equality
// with a string or an integer, or its membership of a list. The zero value is empty.
type Index[T comparable] struct {
	fields    []*indexedField[T]
	unindexed []T
}

type indexedField[T comparable] struct {
	field   *node
	all     []T
	byValue map[value][]T
}

// Add indexes an owner by its selector. An owner may be in the index only once.
func (x *Index[T]) Add(s *Selector, owner T) {
	field, values := s.requirement()
	if field == nil {
		x.unindexed = append(x.unindexed, owner)
		return
	}
	at := x.find(field)
	if at < 0 {
		at, x.fields = len(x.fields), append(x.fields, &indexedField[T]{field: field, byValue: map[value][]T{}})
	}
	f := x.fields[at]
	f.all = append(f.all, owner)
	for _, v := range values {
		f.byValue[v] = append(f.byValue[v], owner)
	}
}

// Remove undoes an Add of the same selector and owner.
func (x *Index[T]) Remove(s *Selector, owner T) {
	without := func(owners []T) []T { return slices.DeleteFunc(owners, func(other T) bool { return other == owner }) }
	field, values := s.requirement()
	if field == nil {
		x.unindexed = without(x.unindexed)
		return
	}
	at := x.find(field)
	f := x.fields[at]
	for _, v := range values {
		if f.byValue[v] = without(f.byValue[v]); len(f.byValue[v]) == 0 {
			delete(f.byValue, v)
		}
	}
	if f.all = without(f.all); len(f.all) == 0 {
		x.fields = slices.Delete(x.fields, at, at+1)
	}
}

func (x *Index[T]) find(field *node) int {
	return slices.IndexFunc(x.fields, func(f *indexedField[T]) bool { return f.field.op == field.op && f.field.name == field.name })
}

// Candidates yields, once each, every owner whose selector matches m, and maybe others.
func (x *Index[T]) Candidates(m *message.Message) iter.Seq[T] {
	return func(yield func(T) bool) {
		for i := range len(x.fields) + 1 {
			owners := x.unindexed
			if i < len(x.fields) {
				owners = x.fields[i].candidates(m)
			}
			for _, owner := range owners {
				if !yield(owner) {
					return
				}
			}
		}
	}
}

func (f *indexedField[T]) candidates(m *message.Message) []T {
	v := f.field.eval(m)
	if v.kind >= floatKind {
		return f.all // it equals every integer that rounds to it
	}
	return f.byValue[v.indexKey()]
}

// indexKey gives integers of both widths one form.
func (v value) indexKey() value {
	if v.kind == intKind {
		v.kind = longKind
	}
	return v
}

// requirement returns a field that must have one of some distinct values for s to match, or nil.
func (s *Selector) requirement() (field *node, values []value) {
	if s == nil {
		return nil, nil
	}
	return s.root.requirement()
}

func (n *node) requirement() (field *node, values []value) {
	switch {
	case n.op == opAnd:
		for _, operand := range n.operands {
			if field, values = operand.requirement(); field != nil {
				return field, values
			}
		}
	case n.op == opEqual:
		for i, side := range n.operands {
			if other := n.operands[1-i]; side.indexable() && other.op == opLiteral {
				if v := other.literal.indexKey(); v.kind == stringKind || v.kind == longKind {
					return side, []value{v}
				}
			}
		}
	case n.op == opIn && !n.negated && n.operands[0].indexable():
		for _, text := range slices.Compact(slices.Clone(n.set)) {
			values = append(values, stringValue(text))
		}
		return n.operands[0], values
	}
	return nil, nil
}

func (n *node) indexable() bool {
	return n.op == opProperty || n.op == opCorrelationID || n.op == opType
}
