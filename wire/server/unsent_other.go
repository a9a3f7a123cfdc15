//go:build !linux

package server

import "syscall"

func limitUnsent(_, _ string, _ syscall.RawConn) error { return nil }
