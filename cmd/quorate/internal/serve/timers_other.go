//go:build !linux

package serve

func relaxTimers() {}
