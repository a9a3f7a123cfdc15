//go:build !unix

package client

import "net"

func immediateWriter(net.Conn) func([]byte) int { return nil }
