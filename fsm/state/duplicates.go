package state

import (
	"math"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/dedup"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
)

// keysPerCleanup bounds how many lapsed keys of a destination one cleanup forgets. Each new key forgets some too.
// Destinations share keysInAllPerCleanup equally.
const keysPerCleanup, keysInAllPerCleanup = 1 << 16, 1 << 18

// DuplicateID is a duplicate key that comes with a send. It shares its destination's window and limit
// with those of duplicate_key, and needs no setting.
type DuplicateID = dedup.Digest

// NewDuplicateID returns the ID for a sender's text, or zero if that is empty.
func NewDuplicateID(text string) DuplicateID {
	if text == "" {
		return DuplicateID{}
	}
	// No duplicate_key has an empty name, so this equals none of their digests.
	return dedup.Sum(append(codec.AppendString(nil, ""), text...))
}

func (p *policy) takesIDs() bool { return p.DuplicateDetection != settings.NoDetection }

func (p *policy) detects() bool { return p.DuplicateKey != "" && p.takesIDs() }

func (p *policy) pessimistic() bool {
	return p.DuplicateKey != "" && p.DuplicateDetection == settings.Pessimistic
}

// sendKeys are the duplicate keys of one send. Either may be zero, and either makes it a repeat.
type sendKeys struct{ configured, given dedup.Digest }

func (ps *Policies) keysOf(p *policy, c *Send) (keys sendKeys) {
	if p.detects() {
		keys.configured = ps.digestOf(p, c.Data)
	}
	if p.takesIDs() {
		keys.given = c.DuplicateID
	}
	return keys
}

func (p *policy) seenEither(keys sendKeys, now int64) bool {
	return keys.configured != dedup.Digest{} && p.seen(keys.configured, now) || keys.given != dedup.Digest{} && p.seen(keys.given, now)
}

func (p *policy) lapsed(at, now int64) bool { return now-at >= p.DuplicateWindow.Milliseconds() }

func (p *policy) seen(d dedup.Digest, now int64) bool {
	at, ok := p.keys.Latest(d)
	return ok && !p.lapsed(at, now)
}

func (p *policy) remember(d dedup.Digest, now int64) {
	p.keys.Add(dedup.Entry{Digest: d, At: now})
	p.forget(now, 4)
}

// forget drops up to limit of the oldest keys, as far as they have lapsed or are too many.
func (p *policy) forget(now int64, limit int) {
	for k := &p.keys; limit > 0 && k.Len() > 0; limit-- {
		if !p.lapsed(k.Oldest().At, now) {
			if int64(k.Len()) <= p.DuplicateMaxKeys {
				return
			}
			k.Evicted++
		}
		k.DropOldest()
	}
}

// digestOf returns the duplicate key of a stored message. Whole numbers of any
// width are compared by value, as are fractions, and neither equals a string.
func (ps *Policies) digestOf(p *policy, stored []byte) dedup.Digest {
	m := &ps.scratch
	err := m.Decode(stored)
	if m.Body = nil; err != nil { // so that the entry can be freed
		return dedup.Digest{}
	}
	var buffer [128]byte
	// The name is part of it, since a transaction can carry a key past a change of the setting.
	text := codec.AppendString(buffer[:0], p.DuplicateKey)
	switch v, ok := m.Properties.Get(p.DuplicateKey); {
	case p.DuplicateKey == settings.MessageIDKey && m.SenderID != "":
		text = append(text, m.SenderID...)
	case p.DuplicateKey == settings.MessageIDKey:
		text = append(text, m.ID[:]...)
	case !ok:
		return dedup.Digest{}
	case v.Kind() == message.StringKind:
		text = append(append(text, 's'), v.Text()...)
	case v.Kind() == message.ObjectKind:
		text = append(append(text, 'o'), v.Bytes()...)
	case v.Kind() == message.DecimalKind: // two of them may have the same nearest double
		text = append(append(text, 'd'), v.String()...)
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
	return dedup.Sum(text)
}
