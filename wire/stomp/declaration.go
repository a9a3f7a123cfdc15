package stomp

import (
	"fmt"
	"math"
	"strconv"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

// On RabbitMQ a SEND or a SUBSCRIBE also declares its queue. Here only an operator changes settings. So such a
// header is accepted if the destination already matches it. Otherwise the refusal names the setting to change.

const (
	headerDurable    = "durable"
	headerAutoDelete = "auto-delete"
	headerExclusive  = "exclusive"
	headerQueueName  = "x-queue-name"
	headerDeadLetter = "x-dead-letter-routing-key"
)

// declared is a destination that a frame describes.
type declared struct {
	*fields
	*settings.Settings
	name message.Destination
}

// A declaration returns why a header does not hold for a destination, or "" if it does.
type declaration func(d declared, header string) string

var declarations = map[string]declaration{
	"x-max-length":       func(d declared, header string) string { return d.needsCount(header, "max_depth", d.MaxDepth) },
	"x-max-length-bytes": func(d declared, header string) string { return d.needsCount(header, "max_bytes", d.MaxBytes) },
	"x-overflow": func(d declared, header string) string {
		switch d.Get(header) {
		case "drop-head":
			return d.needs(d.WhenFull == settings.DropOldest, "when_full", "drop_oldest")
		case "reject-publish":
			return d.needs(d.WhenFull == settings.Reject, "when_full", "reject")
		}
		return "it may be drop-head or reject-publish"
	},
	"x-dead-letter-exchange": func(d declared, header string) string {
		return unless(d.Get(header) == "" && d.Get(headerDeadLetter) != "", "there are no exchanges: leave it empty, and name a queue in "+headerDeadLetter)
	},
	headerDeadLetter: func(d declared, header string) string {
		target := message.Destination{Kind: message.Queue, Name: d.Get(header)}
		return d.needs(d.DeadLetter == target, "dead_letter", fmt.Sprintf("%.64q", target.Name))
	},
	// Every queue has all ten priorities.
	"x-max-priority": func(d declared, header string) string { d.number(header, 0, 1, math.MaxUint8); return "" },
	"x-queue-type": func(d declared, header string) string {
		kind := d.Get(header)
		if kind == "quorum" {
			return d.needs(!d.InMemory, "in_memory", "false")
		}
		return unless(kind == "classic", "it may be classic or quorum")
	},
	headerQueueName: func(d declared, header string) string {
		return unless(d.name.Kind == message.Topic || d.Get(header) == d.name.Name, "a queue is named by its destination")
	},
	headerDurable: func(d declared, header string) string {
		if d.name.Kind == message.Topic || !d.isTrue(header) {
			return ""
		}
		return unless(!d.name.Temporary() && !d.InMemory, "a temporary or in_memory queue does not outlast a restart")
	},
	headerAutoDelete: onlyTemporary,
	headerExclusive:  onlyTemporary,

	"x-message-ttl":                   never("a lifetime belongs to a message: send it with expiration"),
	"x-expires":                       never("an unused destination is not deleted"),
	"x-max-age":                       never(noStreams),
	"x-stream-max-segment-size-bytes": never(noStreams),
	"x-stream-filter-size-bytes":      never(noStreams),
}

const noStreams = "there are no streams"

func never(reason string) declaration { return func(declared, string) string { return reason } }

// onlyTemporary leaves topics alone: there these headers describe the subscription.
func onlyTemporary(d declared, header string) string {
	return unless(d.name.Kind == message.Topic || d.name.Temporary() || !d.isTrue(header), "only a /temp-queue/ belongs to one connection and ends with it")
}

func unless(holds bool, reason string) string {
	if holds {
		return ""
	}
	return reason
}

// isTrue reports whether a header is true. On a SEND any other text is the application's own, as on RabbitMQ.
func (d declared) isTrue(header string) bool {
	if d.Command == frame.Send {
		value, _ := strconv.ParseBool(d.Get(header))
		return value
	}
	return d.flag(header, false)
}

// needs returns "" if a condition holds, and else a reason that names the setting to change.
func (d declared) needs(holds bool, setting, value string) string {
	return unless(holds, fmt.Sprintf("it needs %s = %s on %q, which an operator can set", setting, value, d.name))
}

func (d declared) needsCount(header, setting string, actual int64) string {
	wanted := d.number(header, 0, 1, math.MaxInt64)
	return d.needs(wanted == actual, setting, strconv.FormatInt(wanted, 10))
}

func (r *headerReader) declared(f *fields, d message.Destination) declared {
	return declared{fields: f, Settings: r.node.Catalog().SettingsOf(d), name: d}
}

// checkDeclaration refuses the first header that does not match the destination's settings.
func (r *headerReader) checkDeclaration(f *fields, d message.Destination) {
	for _, h := range f.Headers {
		if check := declarations[h.Name]; check != nil && f.err == nil {
			if reason := check(r.declared(f, d), h.Name); reason != "" {
				f.refuse(h.Name, reason)
			}
		}
	}
}
