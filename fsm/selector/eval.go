package selector

import (
	"slices"
	"sort"

	"github.com/quoratemq/quorate/fsm/message"
)

type operator uint8

const (
	opLiteral operator = iota

	// Values read from the message, whose type is known only at run time.
	opProperty
	opDeliveryMode
	opPriority
	opMessageID
	opTimestamp
	opCorrelationID
	opType

	// Numbers.
	opPlus
	opMinus
	opCalculate
	opAdd
	opSubtract
	opMultiply
	opDivide

	// Conditions.
	opOr
	opAnd
	opNot
	opEqual
	opNotEqual
	opLess
	opLessOrEqual
	opGreater
	opGreaterOrEqual
	opBetween
	opIn
	opLike
	opIsNull
)

// node is one operation of a compiled selector. A run of operators of one
// precedence is a single node, so a tree is only as deep as the text's nesting.
type node struct {
	op       operator
	negated  bool // NOT BETWEEN, NOT IN, NOT LIKE, IS NOT NULL
	start    int  // offset in the text, for errors
	operands []*node

	literal value      // opLiteral
	name    string     // opProperty
	steps   []operator // opCalculate: what stands between the operands
	set     []string   // opIn, sorted
	pattern *pattern   // opLike
}

// test evaluates n as a condition on m.
func (n *node) test(m *message.Message) truth {
	switch n.op {
	case opOr:
		result := no
		for i := 0; i < len(n.operands) && result != yes; i++ {
			result = max(result, n.operands[i].test(m))
		}
		return result
	case opAnd:
		result := yes
		for i := 0; i < len(n.operands) && result != no; i++ {
			result = min(result, n.operands[i].test(m))
		}
		return result
	case opNot:
		return -n.operands[0].test(m)
	case opEqual, opNotEqual:
		left, right := n.operands[0].eval(m), n.operands[1].eval(m)
		if (m.SenderID != "" || m.RequestID != "") && (n.operands[0].isAlso(m, right) || n.operands[1].isAlso(m, left)) {
			left = right
		}
		return compare(n.op, left, right)
	case opLess, opLessOrEqual, opGreater, opGreaterOrEqual:
		return compare(n.op, n.operands[0].eval(m), n.operands[1].eval(m))
	case opBetween:
		v, low, high := n.operands[0].eval(m), n.operands[1].eval(m), n.operands[2].eval(m)
		if n.negated {
			return max(compare(opLess, v, low), compare(opGreater, v, high))
		}
		return min(compare(opGreaterOrEqual, v, low), compare(opLessOrEqual, v, high))
	case opIn, opLike:
		if n.op == opIn && n.operands[0].op == opMessageID {
			_, plain := message.SplitID(m.SenderID)
			return truthOf((n.lists(m.ID) || n.has(m.SenderID) || n.has(plain)) != n.negated)
		} else if n.op == opIn && n.operands[0].op == opCorrelationID && n.has(m.RequestID) {
			return truthOf(!n.negated)
		}
		return n.testString(n.operands[0].eval(m))
	case opIsNull:
		return truthOf((n.operands[0].eval(m).kind == nullKind) != n.negated)
	default:
		if v := n.eval(m); v.kind == boolKind {
			return truth(v.bits)
		}
		return unknown
	}
}

// isAlso reports whether n is an ID that some client knows as v. An ID has several spellings if protocols are mixed.
func (n *node) isAlso(m *message.Message, v value) bool {
	switch {
	case v.text == "":
		return false
	case n.op == opMessageID:
		var space [96]byte
		_, plain := message.SplitID(m.SenderID)
		return v.text == plain || v.text == string(m.ID.AppendString(space[:0]))
	}
	return n.op == opCorrelationID && v.text == m.RequestID
}

// has looks an ID up in n.set. An empty one is absent.
func (n *node) has(id string) bool {
	if id == "" {
		return false
	}
	_, found := slices.BinarySearch(n.set, id)
	return found
}

// lists looks an ID up in n.set without making a string of it, since the search
// for one message by its ID may pass over a whole queue.
func (n *node) lists(id message.ID) bool {
	var space [96]byte
	text := id.AppendString(space[:0])
	i := sort.Search(len(n.set), func(i int) bool { return n.set[i] >= string(text) })
	return i < len(n.set) && n.set[i] == string(text)
}

func (n *node) testString(v value) truth {
	switch {
	case v.kind == nullKind:
		return unknown
	case v.kind != stringKind:
		return no
	case n.op == opLike:
		return truthOf(n.pattern.matches(v.text) != n.negated)
	}
	_, found := slices.BinarySearch(n.set, v.text)
	return truthOf(found != n.negated)
}

// eval evaluates n as a value.
func (n *node) eval(m *message.Message) value {
	switch n.op {
	case opLiteral:
		return n.literal
	case opProperty:
		v, _ := m.Properties.Get(n.name)
		return propertyValue(v)
	case opDeliveryMode:
		if m.Persistent {
			return stringValue("PERSISTENT")
		}
		return stringValue("NON_PERSISTENT")
	case opPriority:
		return exact(intKind, int64(m.Priority))
	case opMessageID:
		return stringValue(m.MessageID())
	case opTimestamp:
		return exact(longKind, m.ID.Timestamp())
	case opCorrelationID:
		return optionalString(m.CorrelationID)
	case opType:
		return optionalString(m.Type)
	case opPlus:
		if v := n.operands[0].eval(m); v.numeric() {
			return v
		}
		return value{}
	case opMinus:
		return negate(n.operands[0].eval(m))
	case opCalculate:
		v := n.operands[0].eval(m)
		for i, step := range n.steps {
			v = calculate(step, v, n.operands[i+1].eval(m))
		}
		return v
	default:
		return n.test(m).value()
	}
}
