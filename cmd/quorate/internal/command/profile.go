package command

import (
	"errors"
	"fmt"
	"os"
	"runtime/pprof"
)

// These name files that get a profile of the whole run, for `go tool pprof`.
const (
	CPUProfileVariable  = "QUORATE_CPU_PROFILE"
	HeapProfileVariable = "QUORATE_HEAP_PROFILE"
)

// WithProfiles calls run under the profiles that the environment asks for.
func WithProfiles(run func() error) (err error) {
	if path := os.Getenv(HeapProfileVariable); path != "" {
		file, createErr := os.Create(path)
		if createErr != nil {
			return fmt.Errorf("%s: %w", HeapProfileVariable, createErr)
		}
		defer func() { err = errors.Join(err, pprof.WriteHeapProfile(file), file.Close()) }()
	}
	if path := os.Getenv(CPUProfileVariable); path != "" {
		file, createErr := os.Create(path)
		if createErr != nil {
			return fmt.Errorf("%s: %w", CPUProfileVariable, createErr)
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		if err := pprof.StartCPUProfile(file); err != nil {
			return fmt.Errorf("%s: %w", CPUProfileVariable, err)
		}
		defer pprof.StopCPUProfile()
	}
	return run()
}
