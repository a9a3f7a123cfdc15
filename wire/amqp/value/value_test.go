package value

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
)

func unhex(t testing.TB, text string) []byte {
	data, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// show prints a value through its accessors.
func show(v Value) string {
	content := ""
	if descriptor, described, ok := v.Described(); ok {
		return show(descriptor) + ":" + show(described)
	} else if b, ok := v.Bool(); ok {
		content = fmt.Sprint(b)
	} else if n, ok := v.Uint(); ok {
		content = fmt.Sprint(n)
	} else if n, ok := v.Int(); ok {
		content = fmt.Sprint(n)
	} else if f, ok := v.Float(); ok {
		content = fmt.Sprint(f)
	} else if b, ok := v.Bytes(); ok {
		content = string(b)
	}
	for element := range v.All() {
		content += show(element)
	}
	return fmt.Sprintf("%v(%s)", v.Kind(), content)
}

var encodings = map[string]string{
	"40": "null()", "41": "boolean(true)", "42": "boolean(false)", "56 01": "boolean(true)", "56 00": "boolean(false)",
	"50 ff": "ubyte(255)", "60 ffff": "ushort(65535)", "43": "uint(0)", "52 ff": "uint(255)", "70 ffffffff": "uint(4294967295)",
	"44": "ulong(0)", "53 80": "ulong(128)", "80 ffffffffffffffff": "ulong(18446744073709551615)",
	"51 ff": "byte(-1)", "61 8000": "short(-32768)", "54 fe": "int(-2)", "71 7fffffff": "int(2147483647)",
	"55 80": "long(-128)", "81 fffffffffffffffd": "long(-3)", "72 3fc00000": "float(1.5)", "82 c004000000000000": "double(-2.5)",
	"73 0001f600": "char(128512)", "83 00000000000003e8": "timestamp(1000)",
	"74 61626364": "decimal32(abcd)", "84 6162636461626364": "decimal64(abcdabcd)",
	"94 61626364616263646162636461626364": "decimal128(abcdabcdabcdabcd)",
	"98 61626364616263646162636461626364": "uuid(abcdabcdabcdabcd)",
	"a0 01 61":                            "binary(a)", "b0 00000001 61": "binary(a)", "a1 00": "string()", "b1 00000001 61": "string(a)",
	"a3 01 61": "symbol(a)", "b3 00000001 61": "symbol(a)",
	"45": "list()", "c0 03 02 41 40": "list(boolean(true)null())", "d0 00000005 00000001 45": "list(list())",
	"c1 05 02 a30161 43": "map(symbol(a)uint(0))", "d1 00000004 00000000": "map()",
	"e0 04 02 52 01 02": "array(uint(1)uint(2))", "f0 00000005 00000002 41": "array(boolean(true)boolean(true))",
	"e0 01 00": "array()", "e0 02 00 a3": "array()",
	"e0 09 02 00 5307 a1 0161 0162": "array(ulong(7):string(a)ulong(7):string(b))",
	"00 5324 45":                    "ulong(36):list()", "00 a30161 00 44 40": "symbol(a):ulong(0):null()",
}

func TestEveryEncodingIsReadAndNoPrefixOfIt(t *testing.T) {
	for encoding, want := range encodings {
		data := unhex(t, encoding)
		r := NewReader(append(data, 0xff))
		v, err := r.Next()
		if err != nil || show(v) != want || !bytes.Equal(v.Raw(), data) || len(r.Rest()) != 1 {
			t.Errorf("%s is %s, %v; want %s", encoding, show(v), err, want)
		}
		for n := range data {
			r = NewReader(data[:n])
			if _, err := r.Next(); err == nil {
				t.Errorf("%d bytes of %s were accepted", n, encoding)
			}
		}
	}
}

func TestMalformedValuesAreRefused(t *testing.T) {
	deep := AppendNull(nil)
	for range MaxDepth + 1 {
		list, start := Begin(nil)
		deep = EndList(append(list, deep...), start, 1)
	}
	for encoding, want := range map[string]error{
		"b0 ffffffff 00": errTruncated, "c0 00": errCount, "c0 02 02 40": errCount, "c0 03 01 40 40": errCount,
		"d0 00000004 ffffffff": errCount, "c1 02 01 40": errOddMap, "e0 03 02 52 01": errCount,
		"f0 00000005 ffffffff 40":                                  errEmpty,
		"c0 15 02 f0 00000005 00010000 40 f0 00000005 00000001 40": errEmpty,
		strings.Repeat("00", 1000):                                 errDepth,
		strings.Repeat("00 44", 1000) + "40":                       errDepth,
		hex.EncodeToString(deep):                                   errDepth,
	} {
		r := NewReader(unhex(t, encoding))
		if _, err := r.Next(); !errors.Is(err, want) {
			t.Errorf("%.40s: %v, want %v", encoding, err, want)
		}
	}
}

func TestWhatIsAppendedIsReadBack(t *testing.T) {
	long := strings.Repeat("x", 256)
	for _, text := range []string{"a", long[:240], long[:255], long} {
		b, start := Begin(AppendDescriptor(nil, 1<<40))
		b = AppendUlong(AppendUint(AppendUshort(AppendUbyte(AppendBool(AppendNull(b), true), 1), 2), 256), math.MaxUint64)
		b = AppendLong(AppendLong(AppendInt(AppendInt(AppendShort(AppendByte(b, -1), -2), -128), 128), 127), -129)
		b = AppendUUID(AppendTimestamp(AppendChar(AppendDouble(AppendFloat(b, 0.5), 0.1), 'a'), -5), [16]byte([]byte(long)))
		b, inner := Begin(b)
		b = EndMap(AppendString(AppendSymbol(b, "k"), text), inner, 1)
		r := NewReader(EndList(AppendSymbols(AppendBinary(b, text), []string{text, "b"}), start, 20))
		want := "ulong(1099511627776):list(null()boolean(true)ubyte(1)ushort(2)uint(256)ulong(18446744073709551615)" +
			"byte(-1)short(-2)int(-128)int(128)long(127)long(-129)float(0.5)double(0.1)char(97)timestamp(-5)uuid(" + long[:16] + ")" +
			"map(symbol(k)string(" + text + "))binary(" + text + ")array(symbol(" + text + ")symbol(b)))"
		if v, err := r.Next(); err != nil || show(v) != want {
			t.Errorf("got %s, %v\nwant %s", show(v), err, want)
		}
	}
}

func TestReadingAllocatesNothing(t *testing.T) {
	data, names := unhex(t, "00 a30161 c1 08 02 a3016b 00 5307 41"), map[string]uint64{"a": 9}
	if n := testing.AllocsPerRun(10, func() {
		r := NewReader(data)
		v, _ := r.Next()
		descriptor, described := v.Descriptor(names)
		for key, element := range described.Pairs() {
			inner, _ := element.Descriptor(nil)
			if descriptor == 9 && inner == 7 && key.Is("k") && len(element.Raw()) == 4 {
				return
			}
		}
		t.Error("the pair was not found")
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzReader(f *testing.F) {
	for encoding := range encodings {
		f.Add(unhex(f, encoding))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		r := NewReader(data)
		v, err := r.Next()
		if err != nil || r.empty > 100 {
			return
		}
		if !bytes.Equal(append(v.Raw(), r.Rest()...), data) {
			t.Fatalf("%x has the encoding %x", data, v.Raw())
		}
		show(v)
		for element := range v.All() {
			alone := NewReader(element.Raw())
			if again, err := alone.Next(); err != nil || show(again) != show(element) {
				t.Fatalf("%s became %s, %v", show(element), show(again), err)
			}
		}
	})
}
