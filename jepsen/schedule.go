package jepsen

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// Action is something done to a node.
type Action string

// Start undoes Kill and Stop; Resume undoes Pause.
const (
	Kill   Action = "kill"
	Stop   Action = "stop"
	Pause  Action = "pause"
	Start  Action = "start"
	Resume Action = "resume"
)

// Step is one action on one node, after a wait since the step before.
type Step struct {
	Wait   time.Duration
	Action Action
	Node   int
}

func (s Step) String() string { return fmt.Sprintf("after %v, %s node%d", s.Wait, s.Action, s.Node) }

// Schedule returns faults whose waits add up to at least the given length,
// and which leave every node running. It depends on its arguments alone.
//
// Most of the time a majority runs, so that faults hit a cluster at work. Now
// and then a fault takes the majority away, or kills every node at once.
func Schedule(seed uint64, nodes int, length time.Duration) []Step {
	p := planner{random: rand.New(rand.NewPCG(seed, 0)), cure: make([]Action, nodes)}
	for p.elapsed < length {
		healthy, faulty := p.nodes()
		minority := len(faulty) < (nodes+1)/2
		spare := len(faulty)+1 < (nodes+1)/2
		switch roll := p.random.IntN(100); {
		case len(faulty) == 0 && roll < 10:
			wait := p.wait()
			for _, node := range healthy {
				p.add(wait, Kill, node)
				wait = 0
			}
		case len(faulty) == 0 || spare && roll < 50 || minority && roll < 15:
			faults := []Action{Kill, Kill, Kill, Pause, Pause, Stop}
			p.add(p.wait(), faults[p.random.IntN(len(faults))], healthy[p.random.IntN(len(healthy))])
		default:
			node := faulty[p.random.IntN(len(faulty))]
			p.add(p.wait(), p.cure[node], node)
		}
	}
	_, faulty := p.nodes()
	for _, node := range faulty {
		p.add(0, p.cure[node], node)
	}
	return p.steps
}

type planner struct {
	random  *rand.Rand
	cure    []Action // by node; empty while it is healthy
	steps   []Step
	elapsed time.Duration
}

func (p *planner) nodes() (healthy, faulty []int) {
	for node, cure := range p.cure {
		if cure == "" {
			healthy = append(healthy, node)
		} else {
			faulty = append(faulty, node)
		}
	}
	return healthy, faulty
}

// wait ranges from less than an election to more than a lease.
func (p *planner) wait() time.Duration {
	limits := []int{100, 1000, 1000, 2000, 2000, 2000}
	if slices.Contains(p.cure, Resume) {
		limits = append(limits, 15_000)
	}
	return time.Duration(1+p.random.IntN(limits[p.random.IntN(len(limits))])) * time.Millisecond
}

func (p *planner) add(wait time.Duration, action Action, node int) {
	p.steps = append(p.steps, Step{Wait: wait, Action: action, Node: node})
	p.elapsed += wait
	switch action {
	case Kill, Stop:
		p.cure[node] = Start
	case Pause:
		p.cure[node] = Resume
	case Start, Resume:
		p.cure[node] = ""
	}
}
