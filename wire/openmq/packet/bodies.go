package packet

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
)

// Sizes of the entries in the bodies of control packets.
const (
	IDSize   = len(message.ID{})
	PairSize = 8 + IDSize
	XIDSize  = 8 + 2*maxXIDPart

	maxXIDPart = 64
)

// Pair names a delivered message in ACKNOWLEDGE and REDELIVER.
type Pair struct {
	ConsumerID int64
	MessageID  message.ID
}

// Append appends the pair to a body.
func (p Pair) Append(dst []byte) []byte {
	return append(binary.BigEndian.AppendUint64(dst, uint64(p.ConsumerID)), p.MessageID[:]...)
}

// ParsePairs appends the pairs in body to dst.
func ParsePairs(dst []Pair, body []byte) ([]Pair, error) {
	if len(body)%PairSize != 0 {
		return dst, malformed("%d bytes are not a list of acknowledgements", len(body))
	}
	dst = slices.Grow(dst, len(body)/PairSize)
	for ; len(body) > 0; body = body[PairSize:] {
		dst = append(dst, Pair{int64(binary.BigEndian.Uint64(body)), message.ID(body[8:])})
	}
	return dst, nil
}

// AppendIDs appends the body of BROWSE_REPLY, DELIVER or DELETE_CONSUMER.
func AppendIDs(dst []byte, ids ...message.ID) []byte {
	dst = slices.Grow(dst, len(ids)*IDSize)
	for i := range ids {
		dst = append(dst, ids[i][:]...)
	}
	return dst
}

// ParseIDs appends the message IDs in body to dst.
func ParseIDs(dst []message.ID, body []byte) ([]message.ID, error) {
	if len(body)%IDSize != 0 {
		return dst, malformed("%d bytes are not a list of message IDs", len(body))
	}
	dst = slices.Grow(dst, len(body)/IDSize)
	for ; len(body) > 0; body = body[IDSize:] {
		dst = append(dst, message.ID(body))
	}
	return dst, nil
}

// XID names a branch of an XA transaction. The two parts are bytes, not text.
type XID struct {
	Format         int32
	Global, Branch string
}

// Append appends the XID to a body. It fails if a part has more than 64 bytes.
func (x XID) Append(dst []byte) ([]byte, error) {
	if len(x.Global) > maxXIDPart || len(x.Branch) > maxXIDPart {
		return dst, fmt.Errorf("an XID has parts of %d and %d bytes, and the limit is %d", len(x.Global), len(x.Branch), maxXIDPart)
	}
	var entry [XIDSize]byte
	binary.BigEndian.PutUint32(entry[0:], uint32(x.Format))
	binary.BigEndian.PutUint16(entry[4:], uint16(len(x.Global)))
	binary.BigEndian.PutUint16(entry[6:], uint16(len(x.Branch)))
	copy(entry[8:], x.Global)
	copy(entry[8+maxXIDPart:], x.Branch)
	return append(dst, entry[:]...), nil
}

// ParseXID decodes a body that is exactly one XID.
func ParseXID(body []byte) (XID, error) {
	if len(body) != XIDSize {
		return XID{}, malformed("an XID has %d bytes, not %d", len(body), XIDSize)
	}
	global, branch := binary.BigEndian.Uint16(body[4:]), binary.BigEndian.Uint16(body[6:])
	if global > maxXIDPart || branch > maxXIDPart {
		return XID{}, malformed("an XID has parts of %d and %d bytes, and the limit is %d", global, branch, maxXIDPart)
	}
	return XID{
		Format: int32(binary.BigEndian.Uint32(body)),
		Global: string(body[8:][:global]),
		Branch: string(body[8+maxXIDPart:][:branch]),
	}, nil
}

// ParseXIDs decodes the body of RECOVER_TRANSACTION_REPLY.
func ParseXIDs(body []byte) ([]XID, error) {
	var xids []XID
	for entry := range slices.Chunk(body, XIDSize) {
		xid, err := ParseXID(entry)
		if err != nil {
			return nil, err
		}
		xids = append(xids, xid)
	}
	return xids, nil
}
