package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/quoratemq/quorate/cluster/inspect"
	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/selector"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/session"
)

const (
	defaultListedBytes, maxListedBytes = 1 << 10, 64 << 10
	defaultShownBytes                  = 1 << 20
	// leastFetchedBytes lets a list decode a map or a stream that is longer than what it shows.
	leastFetchedBytes = 8 << 10
	// scanTime is how long one page looks for messages that match.
	scanTime = time.Second
	// maxPageBytes is where a page of messages ends, however many were asked for.
	maxPageBytes = 4 << 20
)

var phases = map[string]state.Phase{
	api.Ready: state.PhaseReady, api.Scheduled: state.PhaseScheduled, api.InProcess: state.PhaseHeld,
	api.Outgoing: state.PhaseOutgoing, api.Incoming: state.PhaseIncoming,
}

// messageRoutes lists, shows and sends messages.
type messageRoutes struct {
	*Cluster
	broker *session.Broker
}

func (s *messageRoutes) endpoints() []Endpoint {
	return []Endpoint{
		Implement(api.ListMessages, s.listMessages),
		Implement(api.GetMessage, s.message),
		implementWithin(limits{body: maxSendSize, time: usual.time}, api.SendMessage, s.send),
		Implement(api.ListDeadGroups, s.listDeadGroups),
	}
}

// position locates one of a destination's messages. It includes the partition, since a wildcard subscription spans several.
type position struct {
	partition uint32
	state.Cursor
}

func (p position) String() string {
	return fmt.Sprintf("%x-%x-%x", p.partition, uint64(p.Due), uint64(p.SortKey))
}

func parsePosition(text string) (p position, ok bool) {
	var due uint64
	_, err := fmt.Sscanf(text, "%x-%x-%x", &p.partition, &due, &p.SortKey)
	p.Due = int64(due)
	return p, err == nil && p.String() == text
}

func checkSelector(text string) error {
	if _, err := selector.Compile(text); err != nil {
		return invalid(fmt.Errorf("selector: %w", err))
	}
	return nil
}

// scan passes messages to take, from a cursor on, until it has passed q.Limit, take has enough, or scanTime is up.
// It returns the cursor to go on from, which is empty at the end.
func (s *messageRoutes) scan(ctx context.Context, r api.DestinationRef, cursor string, q partition.Listing, take func(inspect.ListPage) (enough bool)) (string, error) {
	t, err := s.findHolder(ctx, r)
	if err = cmp.Or(err, checkSelector(q.Selector)); err != nil {
		return "", err
	}
	at, ok := parsePosition(cursor)
	if !ok && cursor != "" {
		return "", errBadCursor
	}
	q.Address = t.Address
	for began, limited := time.Now(), q.Limit > 0; ; {
		q.From = at.Cursor
		page, err := s.Inspector.List(ctx, inspect.Listing{Partition: at.partition, Listing: q})
		if err != nil {
			return "", err
		}
		enough := take(page)
		if at = (position{page.NextPartition, page.Next}); limited {
			q.Limit -= len(page.Items)
		}
		if !page.More {
			return "", nil
		} else if enough || limited && q.Limit <= 0 || time.Since(began) > scanTime {
			return at.String(), nil
		}
	}
}

func (s *messageRoutes) listMessages(c *Call, q api.MessageQuery) (page api.Page[api.Message], err error) {
	phase, shown := cmp.Or(q.State, api.Ready), cmp.Or(q.BodyBytes, defaultListedBytes)
	limit, err := limitOf(q.Paging)
	if err = cmp.Or(err, oneOf("state", phase, api.Ready, api.Scheduled, api.InProcess, api.Outgoing, api.Incoming)); err != nil {
		return page, err
	}
	if shown > maxListedBytes {
		return page, invalid(fmt.Errorf("body_bytes: a list shows at most %d bytes of a body", maxListedBytes))
	}
	limit = min(limit, maxPageBytes/shown) // a compressed body is inflated to what is shown
	fetched := max(shown, leastFetchedBytes)
	if err := c.reserve(bodyCopies * min(limit*fetched, maxPageBytes+partition.PageBytes)); err != nil {
		return page, err
	}
	page.Items = []api.Message{}
	size := 0
	listing := partition.Listing{Phase: phases[phase], Selector: q.Selector, Limit: limit, BodyBytes: fetched}
	page.Next, err = s.scan(c, q.DestinationRef, q.Cursor, listing, func(part inspect.ListPage) bool {
		for _, item := range part.Items {
			page.Items, size = append(page.Items, messageDocument(part.Partition, item, shown)), size+len(item.Data)
		}
		return size >= maxPageBytes
	})
	return page, err
}

// message looks in every state, since the message may have moved on since it was listed.
func (s *messageRoutes) message(c *Call, r api.MessageRef) (api.Message, error) {
	t, err := s.findHolder(c, r.DestinationRef)
	if err != nil {
		return api.Message{}, err
	}
	shown := min(cmp.Or(r.BodyBytes, defaultShownBytes), message.MaxBodySize)
	at, ok := parsePosition(r.Message)
	if !ok {
		return api.Message{}, noSuch("message", r.Message)
	}
	likely := []state.Phase{state.PhaseReady, state.PhaseHeld, state.PhaseScheduled}
	if at.Due < 0 { // a position in an outbox
		likely = []state.Phase{state.PhaseOutgoing, state.PhaseIncoming}
	}
	// A first look tells how much memory the body needs.
	for fetched := leastFetchedBytes; ; {
		item, found, err := s.find(c, partition.Listing{Address: t.Address, From: at.Cursor, Limit: 1, BodyBytes: fetched}, at, likely)
		if err != nil {
			return api.Message{}, err
		} else if !found {
			return api.Message{}, noSuch("message", r.Message)
		}
		size := min(shown, item.BodySize)
		if m := new(message.Message); m.Decode(item.Data) == nil && m.Compressed {
			size = shown
		}
		if size <= fetched {
			return messageDocument(at.partition, item, shown), nil
		}
		if err := c.reserve(bodyCopies * size); err != nil {
			return api.Message{}, err
		}
		fetched = size
	}
}

// find looks for the message at a position in some phases.
func (s *messageRoutes) find(ctx context.Context, q partition.Listing, at position, phases []state.Phase) (_ partition.Listed, found bool, _ error) {
	for _, q.Phase = range phases {
		page, err := s.Inspector.List(ctx, inspect.Listing{Partition: at.partition, Listing: q})
		if err != nil {
			return partition.Listed{}, false, err
		}
		if len(page.Items) > 0 && page.Partition == at.partition && page.Items[0].SortKey == at.SortKey && (at.Due >= 0 || page.Items[0].Due == at.Due) {
			return page.Items[0], true, nil
		}
	}
	return partition.Listed{}, false, nil
}

const (
	deadReasonProperty = "JMS_SUN_DMQ_UNDELIVERED_REASON"
	deadTimeProperty   = "JMS_SUN_DMQ_UNDELIVERED_TIMESTAMP"
	// scheduledCursor is the prefix of a cursor among the scheduled messages.
	scheduledCursor = "s"
)

func (s *messageRoutes) listDeadGroups(c *Call, q api.DeadGroupQuery) (page api.Page[api.DeadGroup], err error) {
	if err := c.reserve(rpc.Copies * partition.PageBytes); err != nil {
		return page, err
	}
	groups := map[[2]string]api.DeadGroup{}
	var m message.Message
	add := func(part inspect.ListPage) bool {
		for _, item := range part.Items {
			if m.Decode(item.Data) != nil {
				continue
			}
			origin, dead := m.Properties.Get(state.OriginProperty)
			if !dead {
				continue
			}
			reason, _ := m.Properties.Get(deadReasonProperty)
			stamp, _ := m.Properties.Get(deadTimeProperty)
			key, died := [2]string{strings.Clone(origin.Text()), strings.Clone(reason.Text())}, timeOf(stamp.Int())
			g := groups[key]
			if g.Messages++; g.Messages == 1 || died.Before(g.First) {
				g.First = died
			}
			if died.After(g.Last) {
				g.Last = died
			}
			groups[key] = g
		}
		return len(groups) >= api.MaxLimit
	}
	// The scheduled ones follow the ready ones: a purge or a redrive of a group takes both.
	cursor, scheduled := strings.CutPrefix(q.Cursor, scheduledCursor)
	if !scheduled {
		page.Next, err = s.scan(c, q.DestinationRef, cursor, partition.Listing{}, add)
		cursor = ""
	}
	if err == nil && page.Next == "" {
		if cursor, err = s.scan(c, q.DestinationRef, cursor, partition.Listing{Phase: state.PhaseScheduled}, add); cursor != "" {
			page.Next = scheduledCursor + cursor
		}
	}
	quote := func(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
	keys := slices.SortedFunc(maps.Keys(groups), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) })
	page.Items = convert(keys, func(key [2]string) api.DeadGroup {
		g := groups[key]
		g.Origin, g.Reason = key[0], key[1]
		g.Selector = fmt.Sprintf("%s = %s AND %s = %s", state.OriginProperty, quote(g.Origin), deadReasonProperty, quote(g.Reason))
		return g
	})
	return page, err
}
