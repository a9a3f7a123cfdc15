package state

import (
	"crypto/sha256"
	"encoding/binary"
	"math"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
)

// keysPerSweep bounds how many lapsed keys one sweep forgets. Each new key forgets some too.
const keysPerSweep = 1 << 16

// digest is the first half of the SHA-256 of a duplicate key, so that a key of any length
// takes the same memory and no two that differ can be expected to meet. Zero means no key.
type digest struct{ high, low uint64 }

// DuplicateID is a duplicate key that comes with a send. It shares its destination's window and limit
// with those of duplicate_key, and needs no setting.
type DuplicateID digest

// NewDuplicateID returns the ID for a sender's text, or zero if that is empty.
func NewDuplicateID(text string) DuplicateID {
	if text == "" {
		return DuplicateID{}
	}
	// No duplicate_key has an empty name, so this meets none of their digests.
	return DuplicateID(digestOfText(append(codec.AppendString(nil, ""), text...)))
}

func digestOfText(text []byte) digest {
	sum := sha256.Sum256(text)
	return digest{high: binary.BigEndian.Uint64(sum[:]), low: binary.BigEndian.Uint64(sum[8:])}
}

func (p *policy) takesIDs() bool { return p.DuplicateDetection != settings.NoDetection }

// ownPolicy is policyOf for a caller that will write to it. Destinations without settings share one until then.
func (s *State) ownPolicy(d message.Destination) *policy {
	if s.policies[d] == nil {
		p := &policy{Settings: s.policyOf(d).Settings}
		s.setPolicy(d, p)
		for _, q := range s.at(Address{Destination: d}) {
			q.policy = p
		}
	}
	return s.policies[d]
}

// sendKeys are the duplicate keys of one send. Either may be zero, and either makes it a repeat.
type sendKeys struct{ configured, given digest }

func (s *State) keysOf(p *policy, c *Send) (keys sendKeys) {
	if p.detects() {
		keys.configured = s.digestOf(p, c.Data)
	}
	if p.takesIDs() {
		keys.given = digest(c.DuplicateID)
	}
	return keys
}

func (p *policy) seenEither(keys sendKeys, now int64) bool {
	return keys.configured != digest{} && p.seen(keys.configured, now) || keys.given != digest{} && p.seen(keys.given, now)
}

func (s *State) rememberKeys(d message.Destination, keys sendKeys) {
	for _, key := range [...]digest{keys.configured, keys.given} {
		if key != (digest{}) {
			s.ownPolicy(d).remember(key, s.now)
		}
	}
}

func (p *policy) detects() bool {
	return p.DuplicateKey != "" && p.DuplicateDetection != settings.NoDetection
}

func (p *policy) pessimistic() bool {
	return p.DuplicateKey != "" && p.DuplicateDetection == settings.Pessimistic
}

func (p *policy) lapsed(at, now int64) bool { return now-at >= p.DuplicateWindow.Milliseconds() }

func (p *policy) seen(d digest, now int64) bool {
	at, ok := p.keys.latest(d)
	return ok && !p.lapsed(at, now)
}

func (p *policy) remember(d digest, now int64) {
	p.keys.add(remembered{digest: d, at: now})
	p.forget(now, 4)
}

// forget drops up to limit of the oldest keys, as far as they have lapsed or are too many.
func (p *policy) forget(now int64, limit int) {
	for k := &p.keys; limit > 0 && k.count > 0; limit-- {
		if !p.lapsed(k.oldest().at, now) {
			if int64(k.count) <= p.DuplicateMaxKeys {
				return
			}
			k.evicted++
		}
		k.dropOldest()
	}
}

// digestOf returns the duplicate key of a stored message. Whole numbers of any
// width are compared by value, as are fractions, and neither equals a string.
func (s *State) digestOf(p *policy, stored []byte) digest {
	m := s.head(stored)
	if m == nil {
		return digest{}
	}
	var room [128]byte
	// The name is part of it, since a transaction can carry a key past a change of the setting.
	text := codec.AppendString(room[:0], p.DuplicateKey)
	switch v, ok := m.Properties.Get(p.DuplicateKey); {
	case p.DuplicateKey == settings.MessageIDKey:
		text = append(text, m.ID[:]...)
	case !ok:
		return digest{}
	case v.Kind() == message.StringKind:
		text = append(append(text, 's'), v.Text()...)
	case v.Kind() == message.ObjectKind:
		text = append(append(text, 'o'), v.Object()...)
	case v.Kind() == message.BoolKind:
		text = codec.AppendBool(append(text, 'b'), v.Bool())
	case v.Kind() == message.FloatKind || v.Kind() == message.DoubleKind:
		// Processors differ in which NaN a conversion gives.
		if text = append(text, 'f'); !math.IsNaN(v.Float()) {
			text = codec.AppendWord(text, math.Float64bits(v.Float()))
		}
	default:
		text = codec.AppendInt(append(text, 'i'), v.Int())
	}
	return digestOfText(text)
}

// head decodes a stored message's headers and properties, or returns nil. The result is valid until the next call.
func (s *State) head(stored []byte) *message.Message {
	err := s.scratch.Decode(stored)
	if s.scratch.Body = nil; err != nil { // or it would pin an entry
		return nil
	}
	return &s.scratch
}

// stagedKey has the duplicate keys of a transaction's sends from first on. They count as
// seen only at the commit, so a rollback leaves no trace and the first of two rivals wins.
type stagedKey struct {
	destination   message.Destination
	keys          sendKeys
	first, copies int
}

// repeats reports whether a staged key has been seen meanwhile, and else remembers it.
func (s *State) repeats(k stagedKey) bool {
	p := s.policyOf(k.destination)
	if !p.detects() {
		k.keys.configured = digest{}
	}
	if !p.takesIDs() || s.missing(k.destination) || s.gone(k.destination) {
		k.keys.given = digest{}
	}
	if p.seenEither(k.keys, s.now) {
		return true
	}
	s.rememberKeys(k.destination, k.keys)
	return false
}

// Pessimistic reports whether any destination wants its sends to pass through Screen.
func (x *Policies) Pessimistic() bool {
	s := (*State)(x)
	return s.pessimists > 0
}

// StripDuplicate returns a command without its message if that is known to be a duplicate
// for a pessimistic destination. A leader logs the result in the command's place,
// in an entry of the time now: the state's own clock stands still between entries.
func (x *Policies) StripDuplicate(command []byte, now int64) []byte {
	s := (*State)(x)
	if command[0] != kindSend {
		return command
	}
	handle, decoded, err := DecodeCommand(command)
	send, ok := decoded.(*Send)
	if err != nil || !ok || send.Forward.Position != 0 {
		return command
	}
	if p := s.policyOf(send.Destination); !p.pessimistic() || !p.seen(s.digestOf(p, send.Data), max(now, s.now)) {
		return command
	}
	send.Duplicate, send.Data = true, nil
	return AppendCommand(nil, handle, send)
}
