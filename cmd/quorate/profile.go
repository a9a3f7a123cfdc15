package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/pprof"
)

// These name files that get a profile of the whole run, for `go tool pprof`.
const (
	cpuProfileVariable  = "QUORATE_CPU_PROFILE"
	heapProfileVariable = "QUORATE_HEAP_PROFILE"
)

// withProfiles calls run under the profiles that the environment asks for.
func withProfiles(run func() error) (err error) {
	if path := os.Getenv(heapProfileVariable); path != "" {
		file, createErr := os.Create(path)
		if createErr != nil {
			return fmt.Errorf("%s: %w", heapProfileVariable, createErr)
		}
		defer func() { err = errors.Join(err, pprof.WriteHeapProfile(file), file.Close()) }()
	}
	if path := os.Getenv(cpuProfileVariable); path != "" {
		file, createErr := os.Create(path)
		if createErr != nil {
			return fmt.Errorf("%s: %w", cpuProfileVariable, createErr)
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		if err := pprof.StartCPUProfile(file); err != nil {
			return fmt.Errorf("%s: %w", cpuProfileVariable, err)
		}
		defer pprof.StopCPUProfile()
	}
	return run()
}
