package value

import (
	"errors"
	"fmt"
)

const (
	// MaxDepth is how deeply lists, maps, arrays and descriptors may be nested.
	MaxDepth = 64
	// MaxEmptyElements is how many array elements that take no bytes one Reader accepts. Every other
	// element takes a byte at least, so the input's length bounds their number.
	MaxEmptyElements = 1 << 16
)

var (
	errTruncated = errors.New("a value is cut short")
	errDepth     = fmt.Errorf("values are nested more than %d deep", MaxDepth)
	errCount     = errors.New("the count of a list, map or array does not match its size")
	errOddMap    = errors.New("a map has a key without a value")
	errEmpty     = fmt.Errorf("arrays have more than %d elements that take no bytes", MaxEmptyElements)
)

// Reader reads values that follow one another.
type Reader struct {
	rest  []byte
	empty uint64
}

// NewReader returns a reader of data, which must be smaller than 4 GiB.
func NewReader(data []byte) Reader { return Reader{rest: data} }

// Rest returns the bytes that have not been read.
func (r *Reader) Rest() []byte { return r.rest }

// Next checks the next value, with all that it contains, and returns it.
func (r *Reader) Next() (Value, error) {
	v, rest, err := r.check(r.rest, 0)
	if err == nil {
		r.rest = rest
	}
	return v, err
}

func (r *Reader) check(data []byte, depth int) (Value, []byte, error) {
	n, err := r.checkConstructor(data, depth)
	if err != nil {
		return Value{}, nil, err
	}
	rest, err := r.checkBody(data[n-1], data[n:], depth)
	if err != nil {
		return Value{}, nil, err
	}
	return Value{data[:len(data)-len(rest)], uint32(n), uint32(n)}, rest, nil
}

// checkConstructor returns the size of any descriptors and the format code behind them.
func (r *Reader) checkConstructor(data []byte, depth int) (size int, err error) {
	rest := data
	for len(rest) > 0 && rest[0] == codeDescribed {
		if depth++; depth > MaxDepth {
			return 0, errDepth
		}
		if _, rest, err = r.check(rest[1:], depth); err != nil {
			return 0, err
		}
	}
	if len(rest) == 0 {
		return 0, errTruncated
	}
	if kinds[rest[0]] == invalid {
		return 0, fmt.Errorf("0x%02x is not the format code of a type", rest[0])
	}
	return len(data) - len(rest) + 1, nil
}

func (r *Reader) checkBody(code byte, data []byte, depth int) (rest []byte, err error) {
	n := width(code)
	if len(data) < n {
		return nil, errTruncated
	}
	if !sized(code) {
		return data[n:], nil
	}
	size := unsigned(data[:n])
	if size > uint64(len(data)-n) {
		return nil, errTruncated
	}
	end := n + int(size)
	if code >= codeList8 {
		err = r.checkElements(code, data[n:end], depth+1)
	}
	return data[end:], err
}

func (r *Reader) checkElements(code byte, data []byte, depth int) (err error) {
	n := width(code)
	if depth > MaxDepth {
		return errDepth
	} else if len(data) < n {
		return errCount
	}
	count, data := unsigned(data[:n]), data[n:]
	if kinds[code] == Array {
		return r.checkArray(count, data, depth)
	} else if kinds[code] == Map && count%2 != 0 {
		return errOddMap
	}
	for ; count > 0 && len(data) > 0; count-- {
		if _, data, err = r.check(data, depth); err != nil {
			return err
		}
	}
	if count > 0 || len(data) > 0 {
		return errCount
	}
	return nil
}

func (r *Reader) checkArray(count uint64, data []byte, depth int) error {
	if count == 0 && len(data) == 0 {
		return nil // Some encoders leave out the constructor of an empty array.
	}
	n, err := r.checkConstructor(data, depth)
	if err != nil {
		return err
	}
	code, data := data[n-1], data[n:]
	if width(code) == 0 {
		if r.empty += count; r.empty > MaxEmptyElements {
			return errEmpty
		}
		count = 0
	}
	for ; count > 0 && len(data) > 0; count-- {
		if data, err = r.checkBody(code, data, depth); err != nil {
			return err
		}
	}
	if count > 0 || len(data) > 0 {
		return errCount
	}
	return nil
}

// cut returns the value at the start of bytes that have been checked.
func cut(data []byte) Value {
	n := 1
	if data[0] == codeDescribed {
		n = constructorSize(data)
	}
	return cutBody(data, n, n)
}

func constructorSize(data []byte) (n int) {
	for data[n] == codeDescribed {
		n += 1 + len(cut(data[n+1:]).data)
	}
	return n + 1
}

// cutBody returns the value whose constructor is at the start of data, and whose body is at a position.
func cutBody(data []byte, constructor, at int) Value {
	code := data[constructor-1]
	end := at + width(code)
	if sized(code) {
		end += int(unsigned(data[at:end]))
	}
	return Value{data[:end], uint32(constructor), uint32(at)}
}
