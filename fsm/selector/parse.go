package selector

import (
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
type parser struct {
	text     string
	tokens   []token // those not yet read; never empty
	depth    int
	patterns int
}

type rule func() (*node, error)

func (p *parser) peek() token { return p.tokens[0] }

func (p *parser) next() token {
	t := p.tokens[0]
	p.tokens = p.tokens[1:]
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

func (p *parser) expected(what string) error {
	t := p.peek()
	if t.kind == endToken {
		return errorAt(p.text, t.start, "expected %s, but the selector ends", what)
	}
	return errorAt(p.text, t.start, "expected %s, found %.40q", what, p.text[t.start:t.end])
}

// typed returns n if each of its operands can have the wanted type.
func (p *parser) typed(n *node, want staticType) (*node, error) {
	for _, operand := range n.operands {
		if got := operand.staticType(); got != want && got != anIdentifier {
			return nil, errorAt(p.text, operand.start, "expected %s, found %s", want, got)
		}
	}
	return n, nil
}

// operand parses one more operand of n.
func (p *parser) operand(n *node, parse rule) error {
	operand, err := parse()
	n.operands = append(n.operands, operand)
	return err
}

func (p *parser) nested(start int, parse rule) (*node, error) {
	if p.depth == MaxDepth {
		return nil, errorAt(p.text, start, "the selector is nested more than %d deep", MaxDepth)
	}
	p.depth++
	defer func() { p.depth-- }()
	return parse()
}

func (p *parser) selector() (*node, error) {
	root, err := p.or()
	if err != nil {
		return nil, err
	}
	if p.peek().kind != endToken {
		return nil, p.expected("an operator or the end")
	}
	_, err = p.typed(&node{operands: []*node{root}}, aCondition)
	return root, err
}

func (p *parser) or() (*node, error)  { return p.logical(opOr, "OR", p.and) }
func (p *parser) and() (*node, error) { return p.logical(opAnd, "AND", p.not) }

func (p *parser) logical(op operator, word string, parse rule) (*node, error) {
	first, err := parse()
	if err != nil || p.symbol() != word {
		return first, err
	}
	n := &node{op: op, start: first.start, operands: []*node{first}}
	for p.accept(word) {
		if err := p.operand(n, parse); err != nil {
			return nil, err
		}
	}
	return p.typed(n, aCondition)
}

func (p *parser) not() (*node, error) {
	if start := p.peek().start; p.accept("NOT") {
		return p.prefixed(opNot, start, p.not, aCondition)
	}
	return p.predicate()
}

func (p *parser) prefixed(op operator, start int, parse rule, want staticType) (*node, error) {
	operand, err := p.nested(start, parse)
	if err != nil {
		return nil, err
	}
	return p.typed(&node{op: op, start: start, operands: []*node{operand}}, want)
}

func (p *parser) predicate() (*node, error) {
	left, err := p.sum()
	if err != nil {
		return nil, err
	}
	n := &node{start: left.start, operands: []*node{left}}
	if op, ok := comparisons[p.symbol()]; ok {
		p.next()
		return p.comparison(n, op)
	}
	if p.accept("IS") {
		n.op, n.negated = opIsNull, p.accept("NOT")
		if !p.accept("NULL") {
			return nil, p.expected("NULL")
		}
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
	case n.negated:
		return nil, p.expected("BETWEEN, IN or LIKE")
	}
	return left, nil
}

func (p *parser) comparison(n *node, op operator) (*node, error) {
	n.op = op
	if err := p.operand(n, p.sum); err != nil {
		return nil, err
	}
	if op != opEqual && op != opNotEqual {
		return p.typed(n, aNumber)
	}
	for i, side := range n.operands {
		if other := n.operands[1-i].literal; side.op == opMessageID && other.kind == stringKind {
			// The same test, in the form that does not allocate.
			return &node{op: opIn, negated: op == opNotEqual, start: n.start, operands: []*node{side}, set: []string{other.text}}, nil
		}
	}
	if left := n.operands[0].staticType(); left != anIdentifier {
		return p.typed(n, left)
	}
	return n, nil
}

func (p *parser) between(n *node) (*node, error) {
	n.op = opBetween
	if err := p.operand(n, p.sum); err != nil {
		return nil, err
	}
	if !p.accept("AND") {
		return nil, p.expected("AND")
	}
	if err := p.operand(n, p.sum); err != nil {
		return nil, err
	}
	return p.typed(n, aNumber)
}

func (p *parser) in(n *node) (*node, error) {
	n.op = opIn
	if !p.accept("(") {
		return nil, p.expected("a list of strings in parentheses")
	}
	for more := true; more; more = p.accept(",") {
		if p.peek().kind != stringToken {
			return nil, p.expected("a string")
		}
		n.set = append(n.set, p.next().text)
	}
	if !p.accept(")") {
		return nil, p.expected("a comma or a closing parenthesis")
	}
	slices.Sort(n.set)
	return p.typed(n, anIdentifier)
}

func (p *parser) like(n *node) (*node, error) {
	n.op = opLike
	if p.peek().kind != stringToken {
		return nil, p.expected("a pattern in single quotes")
	}
	source, escape := p.next(), noEscape
	if p.accept("ESCAPE") {
		if t := p.peek(); t.kind != stringToken || utf8.RuneCountInString(t.text) != 1 {
			return nil, p.expected("one character in single quotes")
		}
		escape, _ = utf8.DecodeRuneInString(p.next().text)
	}
	if p.patterns++; p.patterns > MaxPatterns {
		return nil, errorAt(p.text, source.start, "the selector has more than %d patterns", MaxPatterns)
	}
	var err error
	if n.pattern, err = compilePattern(source.text, escape); err != nil {
		return nil, errorAt(p.text, source.start, "%v", err)
	}
	return p.typed(n, anIdentifier)
}

func (p *parser) sum() (*node, error)     { return p.calculation(additions, p.product) }
func (p *parser) product() (*node, error) { return p.calculation(multiplications, p.signed) }

func (p *parser) calculation(operators map[string]operator, parse rule) (*node, error) {
	first, err := parse()
	if _, ok := operators[p.symbol()]; err != nil || !ok {
		return first, err
	}
	n := &node{op: opCalculate, start: first.start, operands: []*node{first}}
	for {
		step, ok := operators[p.symbol()]
		if !ok {
			return p.typed(n, aNumber)
		}
		p.next()
		n.steps = append(n.steps, step)
		if err := p.operand(n, parse); err != nil {
			return nil, err
		}
	}
}

func (p *parser) signed() (*node, error) {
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

func (p *parser) primary() (*node, error) {
	t := p.peek()
	switch {
	case t.kind == numberToken:
		return p.number(t.start, false)
	case t.kind == stringToken:
		return &node{start: t.start, literal: stringValue(p.next().text)}, nil
	case t.kind == nameToken:
		op, ok := headerFields[t.text]
		if !ok {
			op = opProperty
		}
		return &node{op: op, start: t.start, name: p.next().text}, nil
	case p.accept("TRUE"), p.accept("FALSE"):
		return &node{start: t.start, literal: truthOf(t.text == "TRUE").value()}, nil
	case p.accept("("):
		n, err := p.nested(t.start, p.or)
		if err == nil && !p.accept(")") {
			return nil, p.expected("a closing parenthesis")
		}
		return n, err
	case p.symbol() == "NULL":
		return nil, errorAt(p.text, t.start, "NULL can only follow IS or IS NOT")
	}
	return nil, p.expected("a value")
}

func (p *parser) number(start int, negative bool) (*node, error) {
	t := p.next()
	v, err := parseNumber(t.text, negative)
	if err != nil {
		return nil, errorAt(p.text, t.start, "%.40q %v", t.text, err)
	}
	return &node{start: start, literal: v}, nil
}
