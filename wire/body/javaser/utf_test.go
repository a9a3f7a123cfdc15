package javaser

import (
	"bytes"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness/allocation"
)

const javaEmoji = "\xed\xa0\xbd\xed\xb8\x80"

func TestModifiedUTF8(t *testing.T) {
	for text, java := range map[string]string{
		"plain":                    "plain",
		"a\x00é\uFFFD":             "a\xc0\x80é\uFFFD",
		"😀":                        javaEmoji,
		"\xed\xa0\xbdx":            "\xed\xa0\xbdx",
		"\xed\xb8\x80\xed\xa0\xbd": "\xed\xb8\x80\xed\xa0\xbd",
		"\xed\xa0\xbd😀":            "\xed\xa0\xbd" + javaEmoji,
	} {
		if got := AppendModifiedUTF8(nil, text); string(got) != java {
			t.Errorf("%q is encoded as %q", text, got)
		}
		if got, valid := DecodeModifiedUTF8([]byte(java), true); got != text || !valid {
			t.Errorf("%q is decoded as %q, %v", java, got, valid)
		}
	}
}

func FuzzModifiedUTF8(f *testing.F) {
	f.Add("a\x00é😀\xed\xa0\xbd\xff" + javaEmoji)
	f.Fuzz(func(t *testing.T, text string) {
		allocation.Bound(t, allocation.Usual)
		_, _ = DecodeModifiedUTF8([]byte(text), true)
		java := AppendModifiedUTF8(nil, text)
		decoded, valid := DecodeModifiedUTF8(java, true)
		if again := AppendModifiedUTF8(nil, decoded); !valid || !bytes.Equal(again, java) {
			t.Fatalf("%q came back as %q, %v", java, again, valid)
		}
	})
}
