package jepsen

import (
	"errors"
	"slices"
	"testing"
)

func TestCheckerNamesExactlyWhatIsWrong(t *testing.T) {
	sent := []Outcome{Confirmed, Confirmed, Unknown, Refused, Confirmed}
	for name, test := range map[string]struct {
		received []int
		want     []error
	}{
		"unknown one arrived":      {[]int{0, 1, 2, 4}, nil},
		"unknown one did not":      {[]int{0, 1, 4}, nil},
		"nothing arrived":          {nil, []error{ErrLost}},
		"gap":                      {[]int{0, 4}, []error{ErrLost}},
		"tail missing":             {[]int{0, 1, 2}, []error{ErrLost}},
		"repeat":                   {[]int{0, 1, 1, 4}, []error{ErrDuplicated}},
		"late repeat":              {[]int{0, 1, 4, 0}, []error{ErrDuplicated}},
		"unknown one twice":        {[]int{0, 1, 2, 2, 4}, []error{ErrDuplicated}},
		"swap":                     {[]int{1, 0, 4}, []error{ErrReordered}},
		"unknown one late":         {[]int{0, 1, 4, 2}, []error{ErrReordered}},
		"refused one arrived":      {[]int{0, 1, 3, 4}, []error{ErrPhantom}},
		"never sent":               {[]int{0, 1, 4, 5, -1}, []error{ErrPhantom}},
		"repeat in place of a gap": {[]int{0, 0, 4}, []error{ErrLost, ErrDuplicated}},
	} {
		err := History{Sent: sent, Received: test.received}.Check()
		for _, kind := range []error{ErrLost, ErrDuplicated, ErrReordered, ErrPhantom} {
			if errors.Is(err, kind) != slices.Contains(test.want, kind) {
				t.Errorf("%s: got %v, want %v", name, err, test.want)
			}
		}
	}
}
