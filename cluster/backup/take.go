package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"time"

	"github.com/samber/lo/parallel"

	"github.com/quoratemq/quorate/cluster/transport"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition/clock"
)

// CaptureLimit is how long Capture tries to find all groups able to commit at once.
const CaptureLimit = 30 * time.Second

// Cluster is how a backup reaches the groups. Group 0 is the metadata.
type Cluster interface {
	// Partitions returns how many there are now.
	Partitions(ctx context.Context) (int, error)
	// DialLeader connects to the Source of the node that probably leads a group.
	DialLeader(ctx context.Context, group uint32) (net.Conn, error)
}

// Cut is a cluster at one instant. The leaders keep that state until the Cut is closed.
type Cut struct {
	Contents      Contents
	version       format.Version
	metadata      []byte
	leaders       []*leader // by group
	lastKeepAlive time.Time
}

// leader is the connection to one group's Source.
type leader struct {
	group uint32
	conn  *timeoutConn
	part  Part
	sent  bool // it has sent all its sections
}

// Capture fixes the cluster's state at one instant. It tries again after an election or a slow answer.
func Capture(ctx context.Context, cluster Cluster) (*Cut, error) {
	trying, cancel := context.WithTimeout(ctx, CaptureLimit)
	defer cancel()
	var reason error
	for {
		cut := new(Cut)
		held, err := cut.capture(trying, cluster)
		if err == nil {
			return cut, nil
		}
		cut.Close()
		if reason == nil || trying.Err() == nil {
			reason = err
		}
		// Writes get at least as long as they were held. The random part separates two backups that delay each other.
		if !clock.Sleep(trying, held+holdLimit/10+rand.N(holdLimit/2)) {
			return nil, cmp.Or(ctx.Err(), fmt.Errorf("a backup needs every partition, and %v of trying ended with: %w", CaptureLimit, reason))
		}
	}
}

func (c *Cut) capture(ctx context.Context, cluster Cluster) (held time.Duration, err error) {
	partitions, err := cluster.Partitions(ctx)
	if err != nil {
		return 0, err
	}
	for group := range 1 + partitions {
		c.leaders = append(c.leaders, &leader{group: uint32(group)})
	}
	if err := c.each(func(l *leader) error { return l.connect(ctx, cluster) }); err != nil {
		return 0, err
	}
	stop := context.AfterFunc(ctx, c.Close)
	defer func() {
		if !stop() {
			err = ctx.Err()
		}
	}()
	if err := c.each(func(l *leader) error { return l.call(askReady, 2*readyLimit) }); err != nil {
		return 0, err
	}

	began := time.Now()
	err = c.each(func(l *leader) error { return l.call(askHold, holdLimit) })
	c.Contents.Taken, held = time.Now(), time.Since(began)
	c.Contents.Pause = held
	if err != nil {
		return held, err
	}
	if err := c.each(func(l *leader) error { return l.call(askRelease, StallLimit) }); err != nil {
		return held, err
	}
	return held, c.describe()
}

// describe fetches the metadata and completes the contents.
func (c *Cut) describe() (err error) {
	l := c.leaders[0]
	if err = transport.Send(l.conn, askState); err == nil {
		c.metadata, err = l.section().all(maxMetadataSize)
	}
	if err != nil {
		return l.explain(err)
	}
	l.sent = true
	m, err := meta.Restore(c.metadata)
	if err != nil {
		return err
	}
	c.version = format.Version(c.metadata[0])
	if m.PartitionCount() != len(c.leaders)-1 {
		return errors.New("the partitions changed meanwhile")
	}
	c.Contents.ClusterID = m.ClusterID()
	for _, l := range c.leaders[1:] {
		c.Contents.Partitions = append(c.Contents.Partitions, l.part)
	}
	return nil
}

// each takes a step with all leaders at once, and returns the first group's error.
func (c *Cut) each(step func(*leader) error) error {
	errs := parallel.Map(c.leaders, func(l *leader, _ int) error {
		if err := step(l); err != nil {
			return l.explain(err)
		}
		return nil
	})
	return cmp.Or(errs...)
}

func (l *leader) connect(ctx context.Context, cluster Cluster) error {
	conn, err := cluster.DialLeader(ctx, l.group)
	if err == nil {
		l.conn = &timeoutConn{Conn: conn}
	}
	return err
}

func (l *leader) call(q request, limit time.Duration) error {
	l.conn.limit = limit
	if err := transport.Send(l.conn, q); err != nil {
		return err
	}
	a, err := transport.Receive[answer](l.conn)
	if l.part = a.Part; a.Failure != "" {
		return errors.New(a.Failure)
	}
	return err
}

func (l *leader) section() *section { return (&frameReader{in: l.conn}).section() }

func (l *leader) explain(err error) error {
	if errors.Is(err, ErrTruncated) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("its leader went away")
	}
	return fmt.Errorf("%s: %w", groupName(l.group), err)
}

func groupName(group uint32) string {
	if group == meta.MetadataGroup {
		return "the metadata group"
	}
	return fmt.Sprintf("partition %d", group)
}

// Write streams the backup, once. A write to out must return within StallLimit.
// After an error the stream has no seal, and ends with the reason if it can.
func (c *Cut) Write(ctx context.Context, out io.Writer) error {
	defer context.AfterFunc(ctx, c.Close)()
	w, err := newWriter(out, c.version, &c.Contents)
	if err != nil {
		return err
	}
	if err = c.writeSections(w); err != nil {
		w.fail(fmt.Errorf("the backup was given up: %w", err))
	}
	return err
}

func (c *Cut) writeSections(w *writer) error {
	if err := w.sectionOf(c.metadata); err != nil {
		return err
	}
	for _, q := range []request{askState, askBodies} {
		for _, l := range c.leaders[1:] {
			if err := c.relay(w, l, q); err != nil {
				return err
			}
			l.sent = q == askBodies
		}
	}
	return w.seal()
}

func (c *Cut) relay(w *writer, from *leader, q request) error {
	if err := transport.Send(from.conn, q); err != nil {
		return from.explain(err)
	}
	s := from.section()
	err := s.each(func(p []byte) error {
		if err := c.sendKeepAlives(from); err != nil {
			return err
		}
		return w.write(frameData, p)
	})
	switch {
	case s.broken() != nil:
		return from.explain(err)
	case err != nil:
		return err
	}
	return w.write(frameEnd, nil)
}

// sendKeepAlives tells the leaders that wait for their turn that the backup is still running.
func (c *Cut) sendKeepAlives(busy *leader) error {
	if time.Since(c.lastKeepAlive) < keepAliveInterval {
		return nil
	}
	c.lastKeepAlive = time.Now()
	for _, l := range c.leaders {
		if l == busy || l.sent {
			continue
		}
		if err := transport.Send(l.conn, keepAlive); err != nil {
			return l.explain(err)
		}
	}
	return nil
}

// Close releases the leaders. It may be called again, and during Write.
func (c *Cut) Close() {
	for _, l := range c.leaders {
		if l.conn != nil {
			_ = l.conn.Close()
		}
	}
}
