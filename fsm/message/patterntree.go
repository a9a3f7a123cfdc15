package message

import (
	"slices"
	"strings"
	"time"
)

const (
	// maxTreeDepth bounds the nodes of one pattern. MatchTopic decides about the segments beyond it.
	maxTreeDepth = 16
	// About what it takes to look at one node, and at one byte of a name.
	nodeCost, nameByteCost = 30 * time.Nanosecond, 2 * time.Nanosecond
)

// PatternTree finds the patterns that match a topic without looking at the others. It is a trie of their segments,
// with a value for each pattern. The zero value is empty. It is not safe for concurrent use, even to read.
type PatternTree[T any] struct {
	root patternNode[T]
	// These belong to Matching.
	step          uint64
	active, spare []*patternNode[T]
}

type patternNode[T any] struct {
	children map[string]*patternNode[T] // by segment; "*" and "**" too
	// The patterns that end here: closed ones need the name to end too, and open ones take any rest.
	closed, open []patternValue[T]
	repeats      bool   // its segment is "**"
	reached      uint64 // the last step that made it active
}

type patternValue[T any] struct {
	pattern string
	value   T
}

// pathOf returns the segments that lead to a pattern's node, and whether the pattern is an open one there.
func pathOf(pattern string) (path []string, open bool) {
	pattern, open = strings.CutSuffix(pattern, ">")
	if path = strings.SplitN(pattern, ".", maxTreeDepth+1); len(path) > maxTreeDepth {
		return path[:maxTreeDepth], true
	}
	if last := len(path) - 1; open && path[last] == "" {
		path[last] = "*"
	}
	return path, open
}

func (n *patternNode[T]) patterns(open bool) *[]patternValue[T] {
	if open {
		return &n.open
	}
	return &n.closed
}

// Empty reports whether the tree has no pattern.
func (t *PatternTree[T]) Empty() bool { return len(t.root.children) == 0 }

// Add adds a pattern that the tree does not have.
func (t *PatternTree[T]) Add(pattern string, value T) {
	path, open := pathOf(pattern)
	n := &t.root
	for _, segment := range path {
		if n.children == nil {
			n.children = map[string]*patternNode[T]{}
		}
		if n.children[segment] == nil {
			n.children[segment] = &patternNode[T]{repeats: segment == "**"}
		}
		n = n.children[segment]
	}
	*n.patterns(open) = append(*n.patterns(open), patternValue[T]{pattern, value})
}

// Remove removes a pattern that the tree has.
func (t *PatternTree[T]) Remove(pattern string) {
	path, open := pathOf(pattern)
	t.root.remove(path, open, pattern)
}

func (n *patternNode[T]) remove(path []string, open bool, pattern string) (unused bool) {
	if len(path) == 0 {
		*n.patterns(open) = slices.DeleteFunc(*n.patterns(open), func(p patternValue[T]) bool { return p.pattern == pattern })
	} else if n.children[path[0]].remove(path[1:], open, pattern) {
		delete(n.children, path[0])
	}
	return len(n.children)+len(n.closed)+len(n.open) == 0
}

// Matching appends to found, in no order, the value of each pattern that matches a topic, which is not itself a
// pattern. It also estimates the time that this takes, and gives up once that passes limit.
func (t *PatternTree[T]) Matching(found []T, topic string, limit time.Duration) (_ []T, cost time.Duration) {
	collect := func(patterns []patternValue[T]) {
		for i := 0; i < len(patterns) && cost <= limit; i++ {
			if cost += matchCost(patterns[i].pattern, len(topic)); cost <= limit && MatchTopic(patterns[i].pattern, topic) {
				found = append(found, patterns[i].value)
			}
		}
	}
	first := t.step + 1
	t.active = append(t.active[:0], &t.root)
	for at := 0; at <= len(topic) && len(t.active) > 0; {
		var text string
		text, at = segment(topic, at)
		next := t.spare[:0]
		t.step++
		for _, from := range t.active {
			if cost += 3*nodeCost + time.Duration(len(text)/8); cost > limit {
				break
			}
			for _, n := range [...]*patternNode[T]{from.children[text], from.children["*"], from.children["**"], from} {
				if n == nil || n.reached == t.step || n == from && !n.repeats {
					continue
				}
				if n.reached < first {
					collect(n.open)
				}
				n.reached, next = t.step, append(next, n)
			}
		}
		t.active, t.spare = next, t.active
	}
	for _, n := range t.active {
		collect(n.closed)
	}
	return found, cost
}

// matchCost is about the most that MatchTopic takes. Only "**" makes it read the name more than once.
func matchCost(pattern string, topicLength int) time.Duration {
	passes := 1
	if _, rest, repeats := strings.Cut(pattern, "**"); repeats {
		passes += strings.Count(rest, ".")
	}
	return nodeCost + time.Duration(len(pattern)+passes*topicLength)*nameByteCost
}

// DeepPatternCost returns about the most that a pattern adds to Matching for a topic of some length, if it has more
// segments than the tree tells apart. Otherwise it returns zero. That decides whether a logged
// subscription is accepted, so it may change only with the format's version.
func DeepPatternCost(pattern string, topicLength int) time.Duration {
	if strings.Count(pattern, ".") < maxTreeDepth {
		return 0
	}
	return matchCost(pattern, topicLength)
}
