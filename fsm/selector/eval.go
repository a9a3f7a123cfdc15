package selector

import (
	"slices"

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

// test evaluates n as a condition on m, whose JMSMessageID is id.
func (n *node) test(m *message.Message, id string) truth {
	switch n.op {
	case opOr:
		result := no
		for i := 0; i < len(n.operands) && result != yes; i++ {
			result = max(result, n.operands[i].test(m, id))
		}
		return result
	case opAnd:
		result := yes
		for i := 0; i < len(n.operands) && result != no; i++ {
			result = min(result, n.operands[i].test(m, id))
		}
		return result
	case opNot:
		return -n.operands[0].test(m, id)
	case opEqual, opNotEqual, opLess, opLessOrEqual, opGreater, opGreaterOrEqual:
		return compare(n.op, n.operands[0].eval(m, id), n.operands[1].eval(m, id))
	case opBetween:
		v, low, high := n.operands[0].eval(m, id), n.operands[1].eval(m, id), n.operands[2].eval(m, id)
		if n.negated {
			return max(compare(opLess, v, low), compare(opGreater, v, high))
		}
		return min(compare(opGreaterOrEqual, v, low), compare(opLessOrEqual, v, high))
	case opIn, opLike:
		return n.testString(n.operands[0].eval(m, id))
	case opIsNull:
		return truthOf((n.operands[0].eval(m, id).kind == nullKind) != n.negated)
	default:
		if v := n.eval(m, id); v.kind == boolKind {
			return truth(v.bits)
		}
		return unknown
	}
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
func (n *node) eval(m *message.Message, id string) value {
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
		return stringValue(id)
	case opTimestamp:
		return exact(longKind, m.ID.Timestamp())
	case opCorrelationID:
		return optionalString(m.CorrelationID)
	case opType:
		return optionalString(m.Type)
	case opPlus:
		if v := n.operands[0].eval(m, id); v.numeric() {
			return v
		}
		return value{}
	case opMinus:
		return negate(n.operands[0].eval(m, id))
	case opCalculate:
		v := n.operands[0].eval(m, id)
		for i, step := range n.steps {
			v = calculate(step, v, n.operands[i+1].eval(m, id))
		}
		return v
	default:
		return n.test(m, id).value()
	}
}
