package session

// ID returns the ID by which partitions and listings know the connection.
func (c *Connection) ID() uint64 { return c.clusterID }
