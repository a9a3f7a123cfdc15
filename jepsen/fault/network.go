package fault

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/partition/clock"
)

// side is a set of nodes.
type side []*host

func (s side) has(node *harness.Node) bool {
	return slices.ContainsFunc(s, func(h *host) bool { return h.Node == node })
}

func (s side) String() string {
	var names []string
	for _, h := range s {
		names = append(names, h.Name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func (s *injection) cut(between func(from, to *harness.Node) bool) (undo func()) {
	return s.cluster.Impair(func(from, to *harness.Node) harness.Link { return harness.Link{Cut: between(from, to)} })
}

func (s *injection) cutOff(island side) (undo func()) {
	return s.cut(func(from, to *harness.Node) bool { return island.has(from) != island.has(to) })
}

func isolate(s *injection) func() { return s.cutOff(s.order[:1]) }

func halves(s *injection) func() {
	half := len(s.order) / 2
	s.Text = fmt.Sprintf("%v from %v", side(s.order[:half]), side(s.order[half:]))
	return s.cutOff(s.order[:half])
}

func oneWay(s *injection) func() {
	victim := s.victim().Node
	if s.random.IntN(2) == 0 {
		s.Text += " hears nobody"
		return s.cut(func(_, to *harness.Node) bool { return to == victim })
	}
	s.Text += " is heard by nobody"
	return s.cut(func(from, _ *harness.Node) bool { return from == victim })
}

// bridge leaves one node that reaches both halves.
func bridge(s *injection) func() {
	half := len(s.order) / 2
	left, middle, right := side(s.order[:half]), s.order[half], side(s.order[half+1:])
	s.Text = fmt.Sprintf("%v from %v, with %s between", left, right, middle.Name)
	return s.cut(func(from, to *harness.Node) bool {
		return left.has(from) && right.has(to) || right.has(from) && left.has(to)
	})
}

func flapping(s *injection) func() {
	period := time.Duration(50+s.random.IntN(450)) * time.Millisecond
	s.Text += fmt.Sprint(" every ", period)
	ctx, cancel := context.WithCancel(s.operating)
	var flapper sync.WaitGroup
	flapper.Go(func() {
		for more := true; more; more = clock.Sleep(ctx, period) {
			heal := isolate(s)
			clock.Sleep(ctx, period)
			heal()
		}
	})
	return func() {
		cancel()
		flapper.Wait()
	}
}

func slowLinks(s *injection) func() {
	slow, delay := side(s.order[:1+s.random.IntN(len(s.order))]), time.Duration(5+s.random.IntN(150))*time.Millisecond
	s.Text = fmt.Sprintf("%v by %v", slow, delay)
	return s.cluster.Impair(func(from, to *harness.Node) harness.Link {
		if slow.has(from) || slow.has(to) {
			return harness.Link{Delay: delay}
		}
		return harness.Link{}
	})
}
