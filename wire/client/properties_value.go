package client

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// parser reads the text of a property.
type parser[T any] func(string) (T, error)

// option is the setter of a property that is the whole of an Option.
func option[T any](parse parser[T], with func(T) Option) setter {
	return func(c *config, text string) error {
		value, err := parse(text)
		if err != nil {
			return err
		}
		return with(value)(c)
	}
}

// field is the setter of a property that takes effect together with others.
func field[T any](parse parser[T], set func(*config, T)) setter {
	return option(parse, func(value T) Option { return newOption(func(c *config) { set(c, value) }) })
}

func jmsx(property JMSXProperty) setter {
	return field(boolean, func(c *config, on bool) {
		if c.jmsx &^= property; on {
			c.jmsx |= property
		}
	})
}

func verbatim(text string) (string, error) { return text, nil }

var boolean = oneOf(map[string]bool{"TRUE": true, "FALSE": false})

func waitMode(text string) (WaitMode, error) {
	if text == "" {
		return WaitIfPersistent, nil
	}
	return oneOf(map[string]WaitMode{"TRUE": WaitAlways, "FALSE": WaitNever})(text)
}

func oneOf[T any](choices map[string]T) parser[T] {
	return func(text string) (T, error) {
		value, ok := choices[strings.ToUpper(text)]
		if !ok {
			return value, fmt.Errorf("%.80q is not %s", text, strings.Join(slices.Sorted(maps.Keys(choices)), " or "))
		}
		return value, nil
	}
}

func from(lowest int) parser[int] { return between(lowest, math.MaxInt32) }

func between(lowest, highest int) parser[int] {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < lowest || n > highest {
			return 0, fmt.Errorf("%.80q is not a whole number from %d to %d", text, lowest, highest)
		}
		return n, nil
	}
}

func millis(text string) (time.Duration, error) {
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil || n > math.MaxInt64 {
		return 0, fmt.Errorf("%.80q is not a whole number of milliseconds, 0 or more", text)
	}
	// Java programs write Long.MAX_VALUE for "never".
	return time.Duration(min(n, math.MaxInt64/uint64(time.Millisecond))) * time.Millisecond, nil
}

func orElse[T any](parse parser[T], fallback T) parser[T] {
	return func(text string) (T, error) {
		if value, err := parse(text); err == nil {
			return value, nil
		}
		return fallback, nil
	}
}
