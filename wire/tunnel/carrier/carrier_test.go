package carrier

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness/allocation"
)

// carry moves frames as a bad proxy would: it loses, repeats and delays some.
func carry(ctx context.Context, from, to *Conn, random *rand.Rand) {
	var late []Frame
	for ctx.Err() == nil {
		frames, _ := from.Outgoing(ctx, 1+random.IntN(fullWindow))
		for _, sent := range frames {
			f, _ := ReadFrame(bytes.NewReader(sent.Append(nil)))
			switch random.IntN(10) {
			case 0:
			case 1:
				late = append(late, f)
			case 2:
				late = append(late, f)
				to.Accept(f)
			default:
				to.Accept(f)
			}
			if len(late) > 0 && random.IntN(5) == 0 {
				to.Accept(late[0])
				late = late[1:]
			}
		}
	}
}

func TestBytesArriveOnceAndInOrder(t *testing.T) {
	for seed := range uint64(6) {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			var running sync.WaitGroup
			defer running.Wait()
			defer cancel()
			writer, reader := NewConn(1, nil, nil), NewConn(1, nil, nil)
			defer writer.Close()
			start := math.MaxUint32 - uint32(seed*21) // so that sequences wrap around
			writer.out.first, reader.in.first, reader.in.next = start, start, start
			running.Go(func() { carry(ctx, writer, reader, rand.New(rand.NewPCG(seed, 1))) })
			running.Go(func() { carry(ctx, reader, writer, rand.New(rand.NewPCG(seed, 2))) })

			want := make([]byte, 1<<20)
			_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(want)
			running.Go(func() {
				defer writer.Close()
				for random, rest := rand.New(rand.NewPCG(seed, 3)), want; len(rest) > 0; {
					n, err := writer.Write(rest[:1+random.IntN(min(len(rest), 3*MaxData))])
					if rest = rest[n:]; err != nil {
						return
					}
				}
			})
			_ = reader.SetReadDeadline(time.Now().Add(time.Hour))
			got := make([]byte, 100_000)
			_, _ = io.ReadFull(reader, got)
			time.Sleep(time.Minute) // the window shuts
			rest, err := io.ReadAll(reader)
			if err != nil || !bytes.Equal(slices.Concat(got, rest), want) {
				t.Errorf("seed %d: read %d more bytes: %v", seed, len(rest), err)
			}
		})
	}
}

func (c *Conn) held() (size int) {
	for _, f := range c.in.slots {
		if f != nil {
			size += len(f.Body)
		}
	}
	return size
}

func TestUnreadEndHoldsAFewFrames(t *testing.T) {
	for _, first := range []uint32{0, 1} {
		c := NewConn(1, nil, nil)
		for sequence := first; sequence < 1000; sequence++ {
			c.Accept(Frame{Kind: Data, Sequence: sequence, Body: make([]byte, MaxData)})
		}
		if want := int(firstWindow-first) * MaxData; c.held() != want {
			t.Errorf("holds %d bytes, want %d", c.held(), want)
		}
	}
}

func TestDeadlinesAndClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := NewConn(1, nil, nil)
		_ = c.SetDeadline(time.Now().Add(time.Second))
		if n, err := c.Write(make([]byte, 1<<20)); n != fullWindow*MaxData || !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("wrote %d bytes that nobody acknowledges: %v", n, err)
		}
		if _, err := c.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("Read: %v", err)
		}
		_ = c.SetDeadline(time.Time{})
		time.AfterFunc(time.Hour, func() { c.Close() })
		if _, err := c.Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
			t.Errorf("Read: %v", err)
		}
	})
}

// FuzzFrames plays any bytes as the other end.
func FuzzFrames(f *testing.F) {
	f.Add(Frame{Kind: Close, Sequence: 1}.Append(Frame{Kind: Data, Body: []byte("a")}.Append(nil)))
	f.Add(Frame{Kind: Ack, Sequence: 2, Window: 1000}.Append(Frame{Kind: Option, Body: optionBody(optionPollPeriod, -1)}.Append(nil)))
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	f.Fuzz(func(t *testing.T, data []byte) {
		allocation.Bound(t, allocation.Usual)
		c := NewConn(1, nil, nil)
		_, _ = c.Write(make([]byte, 5*MaxData))
		for source := bytes.NewReader(data); ; {
			at := len(data) - source.Len()
			frame, err := ReadFrame(source)
			if err != nil {
				return
			}
			if again := frame.Append(nil); !bytes.Equal(again[:18], data[at:at+18]) || len(again) != len(data)-source.Len()-at {
				t.Fatalf("%+v was read from %x", frame, data[at:])
			}
			c.Accept(frame)
			_, _ = c.Outgoing(ended, 2)
			c.in.read(make([]byte, frame.Tunnel&0xFF))
			if c.held() > fullWindow*MaxData || c.out.sent > c.out.everSent || c.out.everSent > len(c.out.queue) {
				t.Fatalf("after %+v: %+v", frame, c.out)
			}
		}
	})
}

func TestWritesAreQueuedOnlyWithMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, free, queued := NewConn(1, nil, nil), 0, 0
		c.LimitBuffer(func(size int) bool { return size <= free })
		for _, frames := range []int{firstWindow, fullWindow} {
			_ = c.SetDeadline(time.Now().Add(time.Second))
			n, _ := c.Write(make([]byte, 1<<20))
			if queued += n; queued != frames*MaxData {
				t.Errorf("%d bytes are queued with %d free", queued, free)
			}
			free = 1 << 20
		}
	})
}
