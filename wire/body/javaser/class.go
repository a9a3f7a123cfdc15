package javaser

import (
	"encoding/binary"

	"github.com/quoratemq/quorate/fsm/message"
)

const streamHeader = "\xAC\xED\x00\x05"

const (
	tagNull       = 0x70
	tagReference  = 0x71
	tagClass      = 0x72
	tagObject     = 0x73
	tagString     = 0x74
	tagArray      = 0x75
	tagBlock      = 0x77
	tagEndBlock   = 0x78
	tagLongString = 0x7C

	firstHandle = 0x7E0000
)

// class is a Java class of the subset.
type class struct {
	name   string
	layout string // the descriptor after the name: UID, flags, fields and end mark
	super  *class
	kind   message.ValueKind // message.NullKind for a class that is not a value
}

var (
	hashMap   = tableClass("java.util.HashMap", 0x0507DAC1C31660D1)
	hashtable = tableClass("java.util.Hashtable", 0x13BB0F25214AE4B8)
	number    = &class{name: "java.lang.Number", layout: layout(0x86AC951D0B94E08B, 2)}

	classOfKind = [...]*class{
		message.BoolKind:   boxClass("java.lang.Boolean", 0xCD207280D59CFAEE, "Z", nil, message.BoolKind),
		message.CharKind:   boxClass("java.lang.Character", 0x348B47D96B1A2678, "C", nil, message.CharKind),
		message.ByteKind:   boxClass("java.lang.Byte", 0x9C4E6084EE50F51C, "B", number, message.ByteKind),
		message.ShortKind:  boxClass("java.lang.Short", 0x684D37133460DA52, "S", number, message.ShortKind),
		message.IntKind:    boxClass("java.lang.Integer", 0x12E2A0A4F7818738, "I", number, message.IntKind),
		message.LongKind:   boxClass("java.lang.Long", 0x3B8BE490CC8F23DF, "J", number, message.LongKind),
		message.FloatKind:  boxClass("java.lang.Float", 0xDAEDC9A2DB3CF0EC, "F", number, message.FloatKind),
		message.DoubleKind: boxClass("java.lang.Double", 0x80B3C24A296BFB04, "D", number, message.DoubleKind),
		message.BytesKind:  {name: "[B", layout: layout(0xACF317F8060854E0, 2), kind: message.BytesKind},
	}

	classOfName = indexClasses()
)

func indexClasses() map[string]*class {
	index := map[string]*class{hashMap.name: hashMap, hashtable.name: hashtable, number.name: number}
	for _, c := range classOfKind {
		if c != nil {
			index[c.name] = c
		}
	}
	return index
}

func tableClass(name string, uid uint64) *class {
	return &class{name: name, layout: layout(uid, 3, "FloadFactor", "Ithreshold")}
}

func boxClass(name string, uid uint64, typeCode string, super *class, kind message.ValueKind) *class {
	return &class{name: name, layout: layout(uid, 2, typeCode+"value"), super: super, kind: kind}
}

// layout encodes a descriptor. Each field is its type code followed by its name.
func layout(uid uint64, flags byte, fields ...string) string {
	b := append(binary.BigEndian.AppendUint64(nil, uid), flags)
	b = binary.BigEndian.AppendUint16(b, uint16(len(fields)))
	for _, field := range fields {
		b = binary.BigEndian.AppendUint16(append(b, field[0]), uint16(len(field)-1))
		b = append(b, field[1:]...)
	}
	return string(append(b, tagEndBlock))
}
