package selector

import (
	"cmp"
	"slices"
	"unicode/utf8"
)

var (
	headerFields = map[string]operator{
		"JMSDeliveryMode": opDeliveryMode, "JMSPriority": opPriority, "JMSMessageID": opMessageID,
		"JMSTimestamp": opTimestamp, "JMSCorrelationID": opCorrelationID, "JMSType": opType,
	}
	comparisons = map[string]operator{
		"=": opEqual, "<>": opNotEqual, "<": opLess, "<=": opLessOrEqual, ">": opGreater, ">=": opGreaterOrEqual,
	}
	additions       = map[string]operator{"+": opAdd, "-": opSubtract}
	multiplications = map[string]operator{"*": opMultiply, "/": opDivide}
)

// staticType is what the text alone says about an expression. It reads as a
// noun phrase in errors.
type staticType string

const (
	anIdentifier staticType = "an identifier"
	aCondition   staticType = "a condition"
	aNumber      staticType = "a number"
	aString      staticType = "a string"
)

func (n *node) staticType() staticType {
	switch {
	case n.op >= opOr, n.literal.kind == boolKind:
		return aCondition
	case n.op >= opPlus, n.literal.numeric():
		return aNumber
	case n.op >= opProperty:
		return anIdentifier
	}
	return aString
}

// parser descends this grammar:
//
//	or        = and {OR and}
//	and       = not {AND not}
//	not       = NOT not | predicate
//	predicate = sum [comparison sum | [NOT] BETWEEN sum AND sum | IS [NOT] NULL |
//	            [NOT] IN "(" string {"," string} ")" | [NOT] LIKE string [ESCAPE string]]
//	sum       = product {("+" | "-") product}
//	product   = signed {("*" | "/") signed}
//	signed    = ("+" | "-") signed | literal | identifier | "(" or ")"
//
// Its first error sticks and skips to the end of the text, so a rule need not check its parts. The tree is then of no use.
type parser struct {
	text     string
	tokens   []token // those not yet read; never empty
	depth    int
	patterns int
	err      error
}

type rule func() *node

func (p *parser) peek() token { return p.tokens[0] }

func (p *parser) next() token {
	t := p.tokens[0]
	if t.kind != endToken {
		p.tokens = p.tokens[1:]
	}
	return t
}

// symbol returns the next token if it is an operator or keyword, else "".
func (p *parser) symbol() string {
	if t := p.peek(); t.kind == symbolToken {
		return t.text
	}
	return ""
}

func (p *parser) accept(symbol string) bool {
	if p.symbol() != symbol {
		return false
	}
	p.next()
	return true
}

func (p *parser) fail(offset int, format string, args ...any) {
	if p.err == nil {
		p.err, p.tokens = errorAt(p.text, offset, format, args...), p.tokens[len(p.tokens)-1:]
	}
}

// expect fails at the next token unless ok. what is the text that should have come.
func (p *parser) expect(ok bool, what string) {
	if t := p.peek(); !ok && t.kind == endToken {
		p.fail(t.start, "expected %s, but the selector ends", what)
	} else if !ok {
		p.fail(t.start, "expected %s, found %.40q", what, p.text[t.start:t.end])
	}
}

// typed returns n, and fails unless each of its operands can have the wanted type.
func (p *parser) typed(n *node, want staticType) *node {
	for _, operand := range n.operands {
		if got := operand.staticType(); got != want && got != anIdentifier {
			p.fail(operand.start, "expected %s, found %s", want, got)
		}
	}
	return n
}

func (p *parser) nested(start int, parse rule) *node {
	if p.depth == MaxDepth {
		p.fail(start, "the selector is nested more than %d deep", MaxDepth)
	}
	p.depth++
	defer func() { p.depth-- }()
	return parse()
}

func (p *parser) selector() (*node, error) {
	root := p.or()
	p.expect(p.peek().kind == endToken, "an operator or the end")
	p.typed(&node{operands: []*node{root}}, aCondition)
	return root, p.err
}

func (p *parser) or() *node  { return p.logical(opOr, "OR", p.and) }
func (p *parser) and() *node { return p.logical(opAnd, "AND", p.not) }

func (p *parser) logical(op operator, word string, parse rule) *node {
	first := parse()
	if p.symbol() != word {
		return first
	}
	n := &node{op: op, start: first.start, operands: []*node{first}}
	for p.accept(word) {
		n.operands = append(n.operands, parse())
	}
	return p.typed(n, aCondition)
}

func (p *parser) not() *node {
	if start := p.peek().start; p.accept("NOT") {
		return p.prefixed(opNot, start, p.not, aCondition)
	}
	return p.predicate()
}

func (p *parser) prefixed(op operator, start int, parse rule, want staticType) *node {
	return p.typed(&node{op: op, start: start, operands: []*node{p.nested(start, parse)}}, want)
}

func (p *parser) predicate() *node {
	left := p.sum()
	n := &node{start: left.start, operands: []*node{left}}
	if op, ok := comparisons[p.symbol()]; ok {
		p.next()
		return p.comparison(n, op)
	}
	if p.accept("IS") {
		n.op, n.negated = opIsNull, p.accept("NOT")
		p.expect(p.accept("NULL"), "NULL")
		return p.typed(n, anIdentifier)
	}
	n.negated = p.accept("NOT")
	switch {
	case p.accept("BETWEEN"):
		return p.between(n)
	case p.accept("IN"):
		return p.in(n)
	case p.accept("LIKE"):
		return p.like(n)
	}
	p.expect(!n.negated, "BETWEEN, IN or LIKE")
	return left
}

func (p *parser) comparison(n *node, op operator) *node {
	n.op, n.operands = op, append(n.operands, p.sum())
	if op != opEqual && op != opNotEqual {
		return p.typed(n, aNumber)
	}
	for i, side := range n.operands {
		if other := n.operands[1-i].literal; side.op == opMessageID && other.kind == stringKind {
			// The same test, in the form that does not allocate.
			return &node{op: opIn, negated: op == opNotEqual, start: n.start, operands: []*node{side}, set: []string{other.text}}
		}
	}
	if left := n.operands[0].staticType(); left != anIdentifier {
		return p.typed(n, left)
	}
	return n
}

func (p *parser) between(n *node) *node {
	low := p.sum()
	p.expect(p.accept("AND"), "AND")
	n.op, n.operands = opBetween, append(n.operands, low, p.sum())
	return p.typed(n, aNumber)
}

func (p *parser) in(n *node) *node {
	n.op = opIn
	p.expect(p.accept("("), "a list of strings in parentheses")
	for more := true; more; more = p.accept(",") {
		p.expect(p.peek().kind == stringToken, "a string")
		n.set = append(n.set, p.next().text)
	}
	p.expect(p.accept(")"), "a comma or a closing parenthesis")
	slices.Sort(n.set)
	return p.typed(n, anIdentifier)
}

func (p *parser) like(n *node) *node {
	n.op = opLike
	p.expect(p.peek().kind == stringToken, "a pattern in single quotes")
	source, escape := p.next(), noEscape
	if p.accept("ESCAPE") {
		p.expect(p.peek().kind == stringToken && utf8.RuneCountInString(p.peek().text) == 1, "one character in single quotes")
		escape, _ = utf8.DecodeRuneInString(p.next().text)
	}
	if p.patterns++; p.patterns > MaxPatterns {
		p.fail(source.start, "the selector has more than %d patterns", MaxPatterns)
	}
	var err error
	if n.pattern, err = compilePattern(source.text, escape); err != nil {
		p.fail(source.start, "%v", err)
	}
	return p.typed(n, anIdentifier)
}

func (p *parser) sum() *node     { return p.calculation(additions, p.product) }
func (p *parser) product() *node { return p.calculation(multiplications, p.signed) }

func (p *parser) calculation(operators map[string]operator, parse rule) *node {
	first := parse()
	if _, ok := operators[p.symbol()]; !ok {
		return first
	}
	n := &node{op: opCalculate, start: first.start, operands: []*node{first}}
	for step, ok := operators[p.symbol()]; ok; step, ok = operators[p.symbol()] {
		p.next()
		n.steps, n.operands = append(n.steps, step), append(n.operands, parse())
	}
	return p.typed(n, aNumber)
}

func (p *parser) signed() *node {
	start := p.peek().start
	switch {
	case p.accept("+"):
		return p.prefixed(opPlus, start, p.signed, aNumber)
	case !p.accept("-"):
		return p.primary()
	case p.peek().kind == numberToken:
		return p.number(start, true)
	}
	return p.prefixed(opMinus, start, p.signed, aNumber)
}

func (p *parser) primary() *node {
	t := p.peek()
	switch {
	case t.kind == numberToken:
		return p.number(t.start, false)
	case t.kind == stringToken:
		return &node{start: t.start, literal: stringValue(p.next().text)}
	case t.kind == nameToken:
		return &node{op: cmp.Or(headerFields[t.text], opProperty), start: t.start, name: p.next().text}
	case p.accept("TRUE"), p.accept("FALSE"):
		return &node{start: t.start, literal: truthOf(t.text == "TRUE").value()}
	case p.accept("("):
		n := p.nested(t.start, p.or)
		p.expect(p.accept(")"), "a closing parenthesis")
		return n
	case p.symbol() == "NULL":
		p.fail(t.start, "NULL can only follow IS or IS NOT")
	}
	p.expect(false, "a value")
	return new(node)
}

func (p *parser) number(start int, negative bool) *node {
	t := p.next()
	v, err := parseNumber(t.text, negative)
	if err != nil {
		p.fail(t.start, "%.40q %v", t.text, err)
	}
	return &node{start: start, literal: v}
}
