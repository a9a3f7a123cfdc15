package client

// NewEncodedMessage returns a message that refers to a body as it travels, for
// code that passes messages on without parsing them. A compressed body is a zlib
// stream, and is sent inflated unless the send has [WithCompression].
func NewEncodedMessage(kind BodyKind, body []byte, compressed bool) *Message {
	return &Message{kind: kind, body: body, compressed: compressed}
}

// ClusterID returns the ID of the cluster, which is the same through all its
// nodes. It is empty while the Conn is connected to OpenMQ.
func (c *Conn) ClusterID() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.link != nil && !c.link.extended {
		return ""
	}
	return c.clusterID
}

// EncodedBody returns the body as it travels: a zlib stream if the message is
// [Message.Compressed]. It is the message's own memory.
func (m *Message) EncodedBody() []byte { return m.body }
