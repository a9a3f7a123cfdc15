package state

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
)

var update = flag.Bool("update", false, "rewrite the expected output of the scripts")

// TestScripts runs testdata/*.txt. testdata/README.md describes their language.
func TestScripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no scripts: %v", err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) { runScript(t, path) })
	}
}

func runScript(t *testing.T, path string) {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
	s := newScript(t)
	var rewritten []string
	for i := 0; i < len(lines); i++ {
		line := lines[i]
		rewritten = append(rewritten, line)
		s.where = fmt.Sprintf("%s:%d: %s", path, i+1, line)
		if line == "" || line[0] == '#' {
			continue
		}
		var want []string
		for ; i+1 < len(lines) && strings.HasPrefix(lines[i+1], "> "); i++ {
			want = append(want, lines[i+1])
		}
		if line == "reset" {
			s = newScript(t)
			continue
		}
		got := s.run(line)
		if rewritten = append(rewritten, got...); !*update && !slices.Equal(got, want) {
			t.Errorf("%s\ngot:\n%s\nwant:\n%s", s.where, strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	}
	if *update {
		if err := os.WriteFile(path, []byte(strings.Join(rewritten, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

// script drives two replicas. The twin is restored from its snapshot after every entry.
type script struct {
	*testing.T
	where      string
	main, twin *replica
	now        int64
	format     format.Version // of its entries; zero is the latest
	conns      map[string]scriptConn
	consumers  map[uint64]ConsumerKey
	version    uint64
	selection  Selection
	sent       map[string][]byte // stored forms, by message name

	words   []string
	options map[string]string // those of the line that nothing has read yet
	output  []string
}

type scriptConn struct {
	session SessionID
	handle  uint64
}

func newScript(t *testing.T) *script {
	s := &script{
		T: t, main: newReplica(), twin: newReplica(),
		conns: map[string]scriptConn{}, consumers: map[uint64]ConsumerKey{}, sent: map[string][]byte{},
	}
	s.propose(func(e *Entry) {
		e.OpenSession(1, "node1")
		e.OpenSession(2, "node2")
	})
	return s
}

func (s *script) Fatalf(format string, args ...any) {
	s.Helper()
	s.T.Fatalf("%s: %s", s.where, fmt.Sprintf(format, args...))
}

func (s *script) say(format string, args ...any) {
	s.output = append(s.output, "> "+fmt.Sprintf(format, args...))
}

func (s *script) run(line string) []string {
	line, selector, selects := strings.Cut(line, " where ")
	s.words, s.options, s.output = nil, map[string]string{}, nil
	if selects {
		s.options["selector"] = selector
	}
	for word := range strings.FieldsSeq(line) {
		if name, value, ok := strings.Cut(word, "="); ok {
			s.options[name] = value
		} else {
			s.words = append(s.words, word)
		}
	}
	if first := s.word(); strings.HasSuffix(first, ":") {
		s.request(strings.TrimSuffix(first, ":"), s.word())
	} else if !s.leaderVerb(first) && !s.inspect(first) {
		s.Fatalf("unknown verb")
	}
	if len(s.words)+len(s.options) > 0 {
		s.Fatalf("not understood: %v %v", s.words, s.options)
	}
	return s.output
}

func (s *script) word() string {
	if len(s.words) == 0 {
		s.Fatalf("a word is missing")
	}
	word := s.words[0]
	s.words = s.words[1:]
	return word
}

func (s *script) rest() []string {
	words := s.words
	s.words = nil
	return words
}

func (s *script) has(word string) bool {
	before := len(s.words)
	s.words = without(s.words, word)
	return len(s.words) < before
}

func (s *script) option(name string) string {
	defer delete(s.options, name)
	return s.options[name]
}

func (s *script) number(text string) uint64 {
	n, err := strconv.ParseUint(cmp.Or(text, "0"), 10, 64)
	if err != nil {
		s.Fatalf("%v", err)
	}
	return n
}

func (s *script) amount(option string) uint64 { return s.number(s.option(option)) }

func (s *script) propose(build func(*Entry)) {
	entry := NewVersionedEntry(cmp.Or(s.format, format.Latest), s.now, 0)
	build(entry)
	s.main.apply(s, entry.Bytes())
	s.twin.apply(s, entry.Bytes())
	audit(s, s.main.State)
	s.twin.restart(s)
	audit(s, s.twin.State)
	if s.main.Snapshot().Digest() != s.twin.Snapshot().Digest() || !reflect.DeepEqual(s.main.heard, s.twin.heard) {
		s.Fatalf("a restored replica went another way")
	}
}

// leaderVerb runs the verbs that a leader proposes of its own accord.
func (s *script) leaderVerb(verb string) bool {
	switch verb {
	case "open":
		s.propose(func(e *Entry) { e.OpenSession(SessionID(s.number(s.word())), s.word()) })
	case "expire-session":
		s.propose(func(e *Entry) { e.ExpireSession(SessionID(s.number(s.word()))) })
	case "time":
		s.now = int64(s.number(s.word()))
		s.propose(func(*Entry) {})
	case "format":
		s.format = format.Version(s.number(s.word()))
	case "cleanup":
		s.propose(func(e *Entry) {
			for range s.number(s.word()) {
				e.Cleanup()
			}
		})
	case "forwarded":
		s.propose(func(e *Entry) { e.Forwarded(s.route(), s.number(s.word())) })
	case "deliver":
		s.deliver()
	case "set", "delete", "remove", "clear", "cancel", "withdraw", "refuse", "accept":
		s.operate(verb)
	default:
		return false
	}
	for _, id := range s.main.ended {
		s.say("session %d ended", id)
	}
	return true
}

func (s *script) deliver() {
	var grants []Grant
	var queue QueueID
	size, only := cmp.Or(s.amount("bytes"), 1<<40), s.option("only")
	for _, word := range s.rest() {
		id, credit, _ := strings.Cut(word, "+")
		g := Grant{Consumer: s.consumers[s.number(id)]}
		view, _ := s.main.Consumers.View(g.Consumer)
		queue = cmp.Or(queue, view.Queue)
		g.Limit = Position{Number: view.Delivered.Number + cmp.Or(s.number(credit), 100), Bytes: view.Delivered.Bytes + size}
		for r := range s.main.Queues.Ready(queue, 0) {
			if only != "" && slices.Contains(strings.Split(only, ","), s.name(r)) {
				g.SortKeys = append(g.SortKeys, r.SortKey)
			}
		}
		grants = append(grants, g)
	}
	s.propose(func(e *Entry) { e.Deliver(queue, grants) })
	if len(s.main.deliveries) == 0 {
		s.say("nothing")
	}
	for _, g := range grants {
		var got []string
		for _, d := range s.main.deliveries {
			if d.consumer == g.Consumer {
				got = append(got, fmt.Sprintf("#%d %s%s", d.Number, s.name(d.Record), history(d.Record)))
			}
		}
		if len(got) > 0 {
			s.say("%d gets %s", g.Consumer.ID, strings.Join(got, ", "))
		}
	}
}

func history(r Record) string {
	switch suspicion := r.Suspicion(); {
	case suspicion.Accused():
		return fmt.Sprintf(" (count %d, failed %d, accused %d)", r.Deliveries, r.Failures, suspicion.Level())
	case suspicion != 0:
		return fmt.Sprintf(" (count %d, failed %d, suspect %d)", r.Deliveries, r.Failures, suspicion.Level())
	case r.Failures > 0:
		return fmt.Sprintf(" (count %d, failed %d)", r.Deliveries, r.Failures)
	case r.Deliveries > 1:
		return fmt.Sprintf(" (count %d)", r.Deliveries)
	}
	return ""
}

// name reads a record's message from the log, and insists on every byte that was sent.
func (s *script) name(r Record) string {
	var m message.Message
	data := s.main.stored(r)
	if err := m.Decode(data); err != nil || !bytes.Equal(data, s.sent[m.CorrelationID]) {
		s.Fatalf("message %q is not what was sent: %v", m.CorrelationID, err)
	}
	return m.CorrelationID
}

// inspect runs the verbs that only look.
func (s *script) inspect(verb string) bool {
	switch verb {
	case "show":
		for _, q := range append(s.main.Queues.Stats(), s.main.Queues.SubscriptionStats()...) {
			s.say("%s", formatStats(q))
		}
	case "browse":
		for _, r := range s.main.Queues.Browse(s.word(), 0, int(cmp.Or(s.amount("limit"), 100))) {
			s.say("%s", s.name(r))
		}
	case "outbox":
		s.outboxes()
	case "list", "details", "hours", "unfinished":
		s.describe(verb)
	case "job", "outbox-counts", "select", "selected", "topics":
		s.account(verb)
	case "abandoned":
		doubts, committed := s.main.AbandonedTransactions()
		for _, d := range doubts {
			s.say("ask %d about %s", d.Coordinator, txName(d.Tx))
		}
		for _, b := range committed {
			s.say("tell %v of %s", b.Participants, txName(b.Tx))
		}
	case "progress":
		applied, kept, _ := s.main.Clients.Progress(SessionID(s.number(s.word())))
		s.say("applied %d", applied)
		for _, k := range kept {
			s.say("kept %d: %s", k.Sequence, k.Result.Status)
		}
	case "bodies":
		s.say("%d parts of the log in use", len(s.main.Snapshot().DistinctRefs()))
	case "due":
		if at, ok := s.main.NextDue(); ok {
			s.say("%d", at)
		}
	case "epoch":
		s.say("%+v", s.main.Outboxes.TargetEpoch(s.route()))
	case "needs-cleanup":
		s.say("%t", s.main.NeedsCleanup())
	default:
		return false
	}
	if len(s.output) == 0 {
		s.say("nothing")
	}
	return true
}

func formatStats(q QueueStats) string {
	text := strings.Replace(q.Name, message.TemporaryPrefix, "~", 1)
	if q.Topic != "" {
		text = cmp.Or(q.Name, "private") + " on " + strings.Replace(q.Topic, message.TemporaryPrefix, "~", 1)
	}
	text += ":"
	names := strings.Fields("ready held delayed consumers acknowledged redelivered expired dead duplicates dropped purged moved")
	n := q.Totals
	for i, value := range []uint64{
		uint64(q.Ready), uint64(q.Held), uint64(q.Scheduled), uint64(q.Consumers),
		n.Acknowledged, n.Redelivered, n.Expired, n.Dead, n.Duplicates, n.Dropped, n.Purged, n.Moved,
	} {
		if value > 0 {
			text += fmt.Sprintf(" %s=%d", names[i], value)
		}
	}
	return text
}

func txName(id TxID) string { return fmt.Sprintf("%c/%d", rune(id.Connection), id.Serial) }
