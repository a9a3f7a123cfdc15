package carrier

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/quoratemq/quorate/partition/clock"
)

// ContentType is that of requests and responses with frames.
const ContentType = "application/octet-stream"

const (
	// closeTimeout bounds how long closing waits for a server that may be dead.
	closeTimeout = 500 * time.Millisecond
	// minIdlePoll keeps a server that answers polls at once with nothing from causing a busy loop.
	minIdlePoll    = 100 * time.Millisecond
	maxHeaderBytes = 64 << 10
)

// Dialer opens streams, through the proxy that the environment names, if any.
type Dialer struct {
	// Dial opens each socket.
	Dial func(ctx context.Context, network, hostPort string) (net.Conn, error)
	// TLS is for https URLs.
	TLS *tls.Config
}

// webClient is an HTTP client that serves one stream.
type webClient struct {
	http.Client
	first         sync.Once
	local, remote net.Addr // of its first socket
}

// client returns a webClient whose dials are cancelled when lifetime ends. net/http alone would let them continue.
func (d Dialer) client(lifetime context.Context) *webClient {
	c := new(webClient)
	c.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	c.Transport = &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: d.TLS,
		DisableCompression: true, MaxResponseHeaderBytes: maxHeaderBytes,
		DialContext: func(ctx context.Context, network, hostPort string) (net.Conn, error) {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(lifetime, cancel)()
			socket, err := d.Dial(ctx, network, hostPort)
			if err == nil {
				c.first.Do(func() { c.local, c.remote = socket.LocalAddr(), socket.RemoteAddr() })
			}
			return socket, err
		},
	}
	return c
}

// withoutURL removes the URL from an error. The caller knows the URL, and its query holds the tunnel's secret.
func withoutURL(err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		return wrapper.Err
	}
	return err
}

// exchange posts a frame, or polls if f is nil, and hands each frame of the response to accept.
func (c *webClient) exchange(ctx context.Context, target string, f *Frame, accept func(Frame)) error {
	method, body := http.MethodGet, io.Reader(nil)
	if f != nil {
		method, body = http.MethodPost, bytes.NewReader(f.Append(nil))
	}
	request, err := http.NewRequestWithContext(ctx, method, target, body)
	if err != nil {
		return withoutURL(err)
	}
	// The empty key is not sent. It lets net/http repeat a request whose idle socket was closed.
	request.Header = http.Header{"Content-Type": {ContentType}, "Cache-Control": {"no-cache"}, "Idempotency-Key": nil}
	response, err := c.Do(request)
	if err != nil {
		return withoutURL(err)
	}
	defer func() { _ = response.Body.Close() }() // the reads have reported any failure
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 200)) // the status is enough
		return fmt.Errorf("the tunnel answered with status %d: %q", response.StatusCode, bytes.TrimSpace(reason))
	}
	for {
		f, err := ReadFrame(response.Body)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		accept(f)
	}
}

// dialed is the client's end of a tunnel. A request that fails ends it: the
// client can reconnect without loss, which is quicker than finding out whether the failure will pass.
type dialed struct {
	*Conn
	client     *webClient
	push, pull string
	stop       context.CancelFunc
	loops      sync.WaitGroup
}

// DialHTTP opens a tunnel at an http or https URL. No goroutine of it outlives Close.
func (d Dialer) DialHTTP(ctx context.Context, target string) (net.Conn, error) {
	lifetime, stop := context.WithCancel(context.WithoutCancel(ctx))
	t := &dialed{client: d.client(lifetime), stop: stop}
	if err := t.connect(ctx, target); err != nil {
		stop()
		t.client.CloseIdleConnections()
		return nil, err
	}
	t.loops.Go(func() { t.Fail(t.pushAll(lifetime)) })
	t.loops.Go(func() { t.Fail(t.pullAll(lifetime)) })
	return t, nil
}

func (t *dialed) connect(ctx context.Context, target string) error {
	base, query, hasQuery := strings.Cut(target, "?")
	if hasQuery {
		query = "&" + query
	}
	var answer Frame
	if err := t.client.exchange(ctx, base+"?Type=connect"+query, &Frame{Kind: Connect}, func(f Frame) { answer = f }); err != nil {
		return err
	}
	if answer.Kind != Connect {
		return errors.New("the tunnel has no broker behind it")
	}
	if !hasQuery {
		query = "&" + string(answer.Body)
	}
	t.Conn = NewConn(answer.Tunnel, t.client.local, t.client.remote)
	t.push, t.pull = base+"?Type=push"+query, base+"?Type=pull&ConnId="+strconv.Itoa(int(answer.Tunnel))+query
	for accepted, refused := false, false; !accepted; {
		err := t.poll(ctx, func(f Frame) {
			accepted = accepted || f.Kind == Accepted
			refused = refused || f.Kind == Rejected || f.Kind == Shutdown || f.Kind == Abort
		})
		if err != nil {
			return err
		} else if refused {
			return errors.New("the broker refused the tunnel")
		}
	}
	return nil
}

func (t *dialed) poll(ctx context.Context, observe func(Frame)) error {
	began, idle := time.Now(), true
	err := t.client.exchange(ctx, t.pull, nil, func(f Frame) {
		idle = idle && f.Kind == NoOp
		observe(f)
		t.Accept(f)
	})
	if err == nil && idle {
		clock.Sleep(ctx, minIdlePoll-time.Since(began))
	}
	return err
}

func (t *dialed) pullAll(ctx context.Context) error {
	for ended := false; !ended; {
		if err := t.poll(ctx, func(f Frame) { ended = ended || f.Kind == Abort || f.Kind == Shutdown }); err != nil {
			return err
		}
	}
	return errAborted
}

// pushAll takes one numbered frame at a time, so that an Ack never waits behind many.
func (t *dialed) pushAll(ctx context.Context) error {
	for ctx.Err() == nil {
		frames, err := t.Outgoing(ctx, 1)
		for i := 0; err == nil && i < len(frames); i++ {
			err = t.client.exchange(ctx, t.push, &frames[i], func(Frame) {})
		}
		if err != nil {
			return err
		}
	}
	return net.ErrClosed
}

func (t *dialed) Close() error {
	t.CloseAndDrain(closeTimeout)
	t.stop()
	t.loops.Wait()
	t.client.CloseIdleConnections()
	return nil
}
