package messaging

import (
	"strings"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness/allocation"
)

func FuzzPropertyFlag(f *testing.F) {
	for _, flag := range []string{"a=b=c", "n:int=7", "n:byte=128", "x:double=1e9", "b:boolean=true", ":long=1"} {
		f.Add(flag)
	}
	f.Fuzz(func(t *testing.T, flag string) {
		allocation.Bound(t, allocation.Usual)
		properties, err := parseProperties([]string{flag})
		if err != nil {
			return
		}
		if _, set := properties[flag[:strings.IndexAny(flag, ":=")]]; !set || len(properties) != 1 {
			t.Errorf("%q gave %v", flag, properties)
		}
	})
}
