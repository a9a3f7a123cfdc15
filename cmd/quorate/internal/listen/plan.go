package listen

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/quoratemq/quorate/cmd/quorate/internal/input"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/client/listener"
)

// listenPlan is all that `quorate listen` is to run.
type listenPlan struct {
	pool      poolSettings
	factories map[string]factorySpec
	listeners []*listenerSpec
}

type poolSettings struct {
	connections, unused                                  int
	unusedTimeout, sessionReapTime, sessionUnusedTimeout time.Duration
}

type factorySpec struct {
	addressList string
	options     []client.Option
	properties  map[string]string // what the options were made from, if the factory is from the file
}

func newPlan() *listenPlan {
	return &listenPlan{
		pool:      poolSettings{connections: 10, unused: 10, unusedTimeout: 5 * time.Minute},
		factories: make(map[string]factorySpec),
	}
}

func (p *listenPlan) newContainer(options ...listener.Option) (*listener.Container, error) {
	return listener.NewContainer(append(options,
		listener.WithPool(p.pool.connections, p.pool.unused, p.pool.unusedTimeout),
		listener.WithSessionReaping(p.pool.sessionReapTime, p.pool.sessionUnusedTimeout))...)
}

// check tries the plan on a container that never connects, so that a faulty one changes nothing.
func (p *listenPlan) check() error {
	c, err := p.newContainer()
	if err != nil {
		return err
	}
	defer func() { _ = c.Close() }() // nothing was started
	for name, f := range p.factories {
		if err := c.SetFactory(name, f.addressList, f.options...); err != nil {
			return err
		}
	}
	for _, spec := range p.listeners {
		if _, err := c.Add(spec.config, handler{spec: spec}.handle); err != nil {
			return fmt.Errorf("%s: %w", spec.name(), err)
		}
	}
	return nil
}

const (
	defaultMaxOutput   = 16 << 20
	defaultPostTimeout = time.Minute
)

// listenerSpec is one listener of the command line or the file.
type listenerSpec struct {
	config    listener.Config
	exec, dir string
	post      string
	headers   http.Header
	maxOutput int64
	stopped   bool
	timed     bool // handler_timeout was given, even as 0
}

func newSpec(destination string) (spec *listenerSpec, err error) {
	spec = &listenerSpec{maxOutput: defaultMaxOutput, headers: http.Header{}}
	if strings.HasPrefix(strings.ToLower(destination), "jms:") {
		spec.config, err = listener.ParseURL(destination)
		return spec, err
	}
	from, err := client.ParseDestination(destination)
	spec.config = listener.NewConfig(from)
	return spec, err
}

func (s *listenerSpec) name() string { return cmp.Or(s.config.Name, s.config.Destination.String()) }

func (s *listenerSpec) set(key, text string) (err error) {
	switch key {
	case "exec":
		s.exec, err = input.Text(text)
	case "post":
		s.post, err = parsePostURL(text)
	case "header":
		err = s.addHeader(text)
	case "max_output":
		if s.maxOutput, err = input.Size(text); s.maxOutput > client.MaxBodySize {
			err = fmt.Errorf("a reply holds at most %d MiB", client.MaxBodySize>>20)
		}
	case "stopped":
		s.stopped, err = input.Bool(text)
	default:
		s.timed = s.timed || key == "handler_timeout"
		return s.config.Set(key, text)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

// parsePostURL does not repeat the URL, which may hold a password.
func parsePostURL(text string) (string, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return "", errors.New("must be an http:// or https:// URL with a host")
	}
	return u.String(), nil
}

var headerName = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")

func (s *listenerSpec) addHeader(text string) error {
	name, value, found := strings.Cut(text, ":")
	if !found || !headerName.MatchString(name) || strings.ContainsFunc(value, unicode.IsControl) {
		return errors.New("must be NAME:VALUE on one line")
	}
	s.headers.Add(name, strings.TrimSpace(value))
	return nil
}

// complete fills in the defaults that depend on other settings, and checks the whole.
func (s *listenerSpec) complete() error {
	c := &s.config
	switch {
	case (s.exec == "") == (s.post == ""):
		return errors.New("give one of exec and post")
	case s.post == "" && len(s.headers) > 0:
		return errors.New("header is for post, not exec")
	case c.Transactions == listener.TransactionsXA:
		return errors.New("XA transactions need a coordinator, which only a Go program can give; use local")
	case c.Acknowledgement == listener.AckClient:
		return errors.New("a command or URL cannot acknowledge by itself; its success does that with acknowledgement auto")
	}
	if s.post != "" && !s.timed && c.HandlerTimeout == 0 {
		c.HandlerTimeout = min(defaultPostTimeout, c.TransactionTimeout/2)
	}
	return c.Validate()
}
