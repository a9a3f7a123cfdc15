package selector

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Java's literal forms. Underscores may stand only between digits.
const (
	digits    = `[0-9](?:[0-9_]*[0-9])?`
	hexDigits = `[0-9a-f](?:[0-9a-f_]*[0-9a-f])?`
)

var (
	exactForm = regexp.MustCompile(`^(?:0|[1-9](?:[0-9_]*[0-9])?|0[0-7_]*[0-7]|0x` + hexDigits + `|0b[01](?:[01_]*[01])?)l?$`)

	approximateForm = regexp.MustCompile(strings.NewReplacer("D", digits, "H", hexDigits).Replace(
		`^(?:(?:D\.(?:D)?|\.D)(?:e[+-]?D)?[fd]?|De[+-]?D[fd]?|D[fd]|0x(?:H\.?|(?:H)?\.H)p[+-]?D[fd]?)$`))

	errNotNumber  = errors.New("is not a number")
	errOutOfRange = errors.New("is out of range")
)

// parseNumber reads a Java numeric literal. The sign comes with it because the
// smallest long has no positive counterpart.
func parseNumber(literal string, negative bool) (value, error) {
	literal = strings.ToLower(literal)
	plain := strings.ReplaceAll(literal, "_", "")
	var v value
	var err error
	switch {
	case exactForm.MatchString(literal):
		v, err = parseExact(strings.TrimSuffix(plain, "l"), negative)
	case approximateForm.MatchString(literal):
		v, err = parseApproximate(plain)
	default:
		err = errNotNumber
	}
	if negative {
		v = negate(v)
	}
	return v, err
}

func parseExact(plain string, negative bool) (value, error) {
	limit := uint64(math.MaxInt64)
	switch {
	case plain[0] == '0':
		limit = math.MaxUint64 // hexadecimal, octal and binary give the bits
	case negative:
		limit++
	}
	bits, err := strconv.ParseUint(plain, 0, 64)
	if err != nil || bits > limit {
		return value{}, errOutOfRange
	}
	return exact(longKind, int64(bits)), nil
}

func parseApproximate(plain string) (value, error) {
	k, size := doubleKind, 64
	if strings.HasSuffix(plain, "f") {
		k, size = floatKind, 32
	}
	f, err := strconv.ParseFloat(strings.TrimRight(plain, "fd"), size)
	if err != nil {
		return value{}, errOutOfRange
	}
	return approximate(k, f), nil
}
