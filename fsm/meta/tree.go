package meta

import "github.com/quoratemq/quorate/fsm/message"

// tree is an AVL tree that never changes: with returns another,
// which shares all but one path. So a catalog of many destinations is cheap to
// replace, and needs no lock to read. Nil is the empty tree.
type tree struct {
	key         message.Destination
	value       *Destination
	left, right *tree
	height      int
	newest      uint64 // the latest change in this subtree
}

func (t *tree) measure() (height int, newest uint64) {
	if t == nil {
		return 0, 0
	}
	return t.height, t.newest
}

func (t *tree) tilt() int {
	left, _ := t.left.measure()
	right, _ := t.right.measure()
	return right - left
}

// over returns t's own key and value above other subtrees.
func (t *tree) over(left, right *tree) *tree {
	leftHeight, leftNewest := left.measure()
	rightHeight, rightNewest := right.measure()
	return &tree{t.key, t.value, left, right, 1 + max(leftHeight, rightHeight), max(t.value.changed, leftNewest, rightNewest)}
}

func (t *tree) rotateLeft() *tree  { return t.right.over(t.over(t.left, t.right.left), t.right.right) }
func (t *tree) rotateRight() *tree { return t.left.over(t.left.left, t.over(t.left.right, t.right)) }

func (t *tree) balanced() *tree {
	switch tilt := t.tilt(); {
	case tilt > 1 && t.right.tilt() < 0:
		return t.over(t.left, t.right.rotateRight()).rotateLeft()
	case tilt > 1:
		return t.rotateLeft()
	case tilt < -1 && t.left.tilt() > 0:
		return t.over(t.left.rotateLeft(), t.right).rotateRight()
	case tilt < -1:
		return t.rotateRight()
	}
	return t
}

func (t *tree) get(key message.Destination) *Destination {
	for t != nil {
		switch order := key.Compare(t.key); {
		case order < 0:
			t = t.left
		case order > 0:
			t = t.right
		default:
			return t.value
		}
	}
	return nil
}

// with returns a tree in which key has the value. A nil value removes the key.
func (t *tree) with(key message.Destination, value *Destination) *tree {
	if t == nil {
		t = &tree{key: key} // an empty place for it
	}
	switch order := key.Compare(t.key); {
	case order < 0:
		return t.over(t.left.with(key, value), t.right).balanced()
	case order > 0:
		return t.over(t.left, t.right.with(key, value)).balanced()
	case value != nil:
		return (&tree{key: key, value: value}).over(t.left, t.right)
	case t.right == nil:
		return t.left
	}
	next := t.right
	for next.left != nil {
		next = next.left
	}
	return next.over(t.left, t.right.with(next.key, nil)).balanced()
}

// walk yields, in order, the values after a key that changed after a revision.
func (t *tree) walk(after message.Destination, since uint64, yield func(*Destination) bool) bool {
	if t == nil || t.newest <= since {
		return true
	}
	if t.key.Compare(after) > 0 && (!t.left.walk(after, since, yield) || t.value.changed > since && !yield(t.value)) {
		return false
	}
	return t.right.walk(after, since, yield)
}
