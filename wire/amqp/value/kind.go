package value

// Kind is the type of a value, whatever the width of its encoding.
type Kind uint8

// The kinds. Described is a value of any other kind behind a descriptor.
const (
	invalid Kind = iota
	Null
	Boolean
	Ubyte
	Ushort
	Uint
	Ulong
	Byte
	Short
	Int
	Long
	Float
	Double
	Decimal32
	Decimal64
	Decimal128
	Char
	Timestamp
	UUID
	Binary
	String
	Symbol
	List
	Map
	Array
	Described
)

var kindNames = [...]string{
	"invalid", "null", "boolean", "ubyte", "ushort", "uint", "ulong", "byte", "short", "int", "long", "float", "double",
	"decimal32", "decimal64", "decimal128", "char", "timestamp", "uuid", "binary", "string", "symbol", "list", "map", "array",
	"described type",
}

// String returns the specification's name of the type.
func (k Kind) String() string { return kindNames[k] }

// Format codes. A code that ends in 8 has a one-byte size, and the same code plus wide has a four-byte size.
const (
	codeDescribed  = 0x00
	codeNull       = 0x40
	codeTrue       = 0x41
	codeFalse      = 0x42
	codeUint0      = 0x43
	codeUlong0     = 0x44
	codeList0      = 0x45
	codeUbyte      = 0x50
	codeByte       = 0x51
	codeSmallUint  = 0x52
	codeSmallUlong = 0x53
	codeSmallInt   = 0x54
	codeSmallLong  = 0x55
	codeBoolean    = 0x56
	codeUshort     = 0x60
	codeShort      = 0x61
	codeUint       = 0x70
	codeInt        = 0x71
	codeFloat      = 0x72
	codeChar       = 0x73
	codeDecimal32  = 0x74
	codeUlong      = 0x80
	codeLong       = 0x81
	codeDouble     = 0x82
	codeTimestamp  = 0x83
	codeDecimal64  = 0x84
	codeDecimal128 = 0x94
	codeUUID       = 0x98
	codeBinary8    = 0xa0
	codeString8    = 0xa1
	codeSymbol8    = 0xa3
	codeList8      = 0xc0
	codeMap8       = 0xc1
	codeArray8     = 0xe0

	wide = 0x10
)

var kinds = [256]Kind{
	codeNull: Null, codeTrue: Boolean, codeFalse: Boolean, codeBoolean: Boolean,
	codeUbyte: Ubyte, codeUshort: Ushort,
	codeUint0: Uint, codeSmallUint: Uint, codeUint: Uint,
	codeUlong0: Ulong, codeSmallUlong: Ulong, codeUlong: Ulong,
	codeByte: Byte, codeShort: Short, codeSmallInt: Int, codeInt: Int, codeSmallLong: Long, codeLong: Long,
	codeFloat: Float, codeDouble: Double,
	codeDecimal32: Decimal32, codeDecimal64: Decimal64, codeDecimal128: Decimal128,
	codeChar: Char, codeTimestamp: Timestamp, codeUUID: UUID,
	codeBinary8: Binary, codeBinary8 + wide: Binary,
	codeString8: String, codeString8 + wide: String,
	codeSymbol8: Symbol, codeSymbol8 + wide: Symbol,
	codeList0: List, codeList8: List, codeList8 + wide: List,
	codeMap8: Map, codeMap8 + wide: Map,
	codeArray8: Array, codeArray8 + wide: Array,
}

// widths gives, by the high four bits of a format code, the bytes of a fixed value or of a size.
var widths = [16]int{0x4: 0, 0x5: 1, 0x6: 2, 0x7: 4, 0x8: 8, 0x9: 16, 0xa: 1, 0xb: 4, 0xc: 1, 0xd: 4, 0xe: 1, 0xf: 4}

func width(code byte) int { return widths[code>>4] }

// sized says whether a size comes before the bytes of a value.
func sized(code byte) bool { return code >= codeBinary8 }

// unsigned reads a big-endian number of up to 8 bytes.
func unsigned(b []byte) (n uint64) {
	for _, digit := range b {
		n = n<<8 | uint64(digit)
	}
	return n
}
