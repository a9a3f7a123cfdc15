package session

// ConnectionCount returns how many connections this node has, without stopping any of them.
func (b *Broker) ConnectionCount() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.connections)
}
