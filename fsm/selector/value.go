package selector

import (
	"math"

	"github.com/quoratemq/quorate/fsm/message"
)

type kind uint8

// The numeric kinds come last, in the order of Java's numeric promotion.
const (
	nullKind   kind = iota
	opaqueKind      // present, but comparable with nothing
	boolKind
	stringKind
	intKind
	longKind
	floatKind
	doubleKind
)

// value is what an expression evaluates to. The zero value is NULL.
type value struct {
	kind kind
	bits int64 // an integer, a truth, or the bits of a float64
	text string
}

func (v value) numeric() bool { return v.kind >= intKind }

func exact(k kind, n int64) value {
	if k == intKind {
		n = int64(int32(n))
	}
	return value{kind: k, bits: n}
}

// approximate rounds f to k. Rounding a float64 sum, difference, product or
// quotient of two floats gives exactly the float result, and going through the
// bits keeps the compiler from fusing a multiplication with an addition.
func approximate(k kind, f float64) value {
	if k == floatKind {
		f = float64(float32(f))
	}
	return value{kind: k, bits: int64(math.Float64bits(f))}
}

// widen promotes a number to floatKind or doubleKind.
func (v value) widen(to kind) float64 {
	switch {
	case v.kind >= floatKind:
		return math.Float64frombits(uint64(v.bits))
	case to == floatKind:
		return float64(float32(v.bits))
	}
	return float64(v.bits)
}

func stringValue(s string) value { return value{kind: stringKind, text: s} }

// optionalString is for header fields, where the empty string means unset.
func optionalString(s string) value {
	if s == "" {
		return value{}
	}
	return stringValue(s)
}

func propertyValue(v message.Value) value {
	switch v.Kind() {
	case message.BoolKind:
		return truthOf(v.Bool()).value()
	case message.ByteKind, message.ShortKind, message.IntKind:
		return exact(intKind, v.Int())
	case message.LongKind:
		return exact(longKind, v.Int())
	case message.FloatKind:
		return approximate(floatKind, v.Float())
	case message.DoubleKind, message.DecimalKind:
		return approximate(doubleKind, v.Float())
	case message.StringKind:
		return stringValue(v.Text())
	case message.ObjectKind:
		return value{kind: opaqueKind}
	}
	return value{}
}

// truth is SQL's three-valued logic, ordered so that AND is min and OR is max.
type truth int8

const (
	no truth = iota - 1
	unknown
	yes
)

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

func (t truth) value() value {
	if t == unknown {
		return value{}
	}
	return value{kind: boolKind, bits: int64(t)}
}

func negate(v value) value {
	switch {
	case !v.numeric():
		return value{}
	case v.kind >= floatKind:
		return approximate(v.kind, -v.widen(v.kind))
	}
	return exact(v.kind, -v.bits)
}

// calculate gives NULL where Java would throw or refuse to compile.
func calculate(op operator, a, b value) value {
	if !a.numeric() || !b.numeric() {
		return value{}
	}
	k := max(a.kind, b.kind)
	if k >= floatKind {
		return approximate(k, arithmetic(op, a.widen(k), b.widen(k)))
	}
	if op == opDivide && b.bits == 0 {
		return value{}
	}
	return exact(k, arithmetic(op, a.bits, b.bits))
}

func arithmetic[T int64 | float64](op operator, a, b T) T {
	switch op {
	case opAdd:
		return a + b
	case opSubtract:
		return a - b
	case opMultiply:
		return a * b
	default:
		return a / b
	}
}

// compare is unknown if a side is NULL, and false for unlike types whatever
// the operator.
func compare(op operator, a, b value) truth {
	switch {
	case a.kind == nullKind || b.kind == nullKind:
		return unknown
	case a.numeric() && b.numeric():
		if k := max(a.kind, b.kind); k >= floatKind {
			return truthOf(holds(op, a.widen(k), b.widen(k)))
		}
		return truthOf(holds(op, a.bits, b.bits))
	case a.kind != b.kind || a.kind == opaqueKind:
		return no
	}
	return truthOf(op == opEqual && a == b || op == opNotEqual && a != b)
}

func holds[T int64 | float64](op operator, a, b T) bool {
	switch op {
	case opEqual:
		return a == b
	case opNotEqual:
		return a != b
	case opLess:
		return a < b
	case opLessOrEqual:
		return a <= b
	case opGreater:
		return a > b
	default:
		return a >= b
	}
}
