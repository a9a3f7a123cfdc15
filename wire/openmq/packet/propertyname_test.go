package packet

import (
	"strings"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
)

var javaNames = map[string]string{
	"amount":            "amount",
	"größe":             "größe",
	"a$2Db":             "a$2Db",
	"content_HYPHEN_x":  "content_HYPHEN_x",
	"a_$41_b":           "a_$41_b",
	"escape":            "escape",
	"content-type":      "content_$2D_type",
	"2fa":               "_$32_fa",
	"Like":              "_$4C_ike",
	"ın":                "_$C4__$B1_n",
	"a $":               "a_$20__$24_",
	"😀":                 "_$F0__$9F__$98__$80_",
	"a\xff":             "a_$FF_",
	"content_$2D_type":  "content_$2D_type$",
	"content_$2D_type$": "content_$2D_type$$",
}

func TestJavaNames(t *testing.T) {
	for stored, java := range javaNames {
		if got := JavaName(stored); got != java {
			t.Errorf("Java knows %q as %q, want %q", stored, got, java)
		}
	}
	if long := strings.Repeat("-", message.MaxPropertyTextSize); JavaName(long) != long {
		t.Error("a name has grown beyond what a packet can hold")
	}
}

func TestOrdinaryPropertiesAreNotCopied(t *testing.T) {
	properties := message.Properties{{Name: "amount"}, {Name: "JMSXGroupID"}, {Name: "order_2"}}
	if n := testing.AllocsPerRun(10, func() { RestoreNames(JavaProperties(properties)) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzJavaName(f *testing.F) {
	for stored, java := range javaNames {
		f.Add(stored)
		f.Add(java)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if len(name) > message.MaxPropertyTextSize/len("_$2D_") {
			t.Skip()
		}
		if java := JavaName(name); !settable(java) || StoredName(java) != name {
			t.Errorf("%q goes to Java as %q, and comes back as %q", name, java, StoredName(java))
		}
		if back := JavaName(StoredName(name)); settable(name) && back != name {
			t.Errorf("Java sets %q and gets %q", name, back)
		}
	})
}
