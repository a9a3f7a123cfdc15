package session

// Replenish adds to a consumer's credit, for a protocol in which settling a
// message makes room for the next. Grant cannot serve there: a delivery may
// spend credit between the caller's count and its call.
func (c *Connection) Replenish(consumer int64, messages int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if con := c.consumers[consumer]; con != nil && con.credit >= 0 {
		con.credit += messages
		c.feed(con)
	}
}
