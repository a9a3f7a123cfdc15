package cluster

import (
	"slices"
	"sync"
)

// each works on several replicas at once, since each mostly waits for the disk.
func each[T any](list []T, do func(T) error) error { return eachOf(8, list, do) }

// eachOf works on up to limit items at once. It returns one of the errors, which as a rule have one cause.
func eachOf[T any](limit int, list []T, do func(T) error) error {
	var (
		wg    sync.WaitGroup
		once  sync.Once
		first error
		slots = make(chan struct{}, limit)
	)
	for _, item := range list {
		slots <- struct{}{}
		wg.Go(func() {
			if err := do(item); err != nil {
				once.Do(func() { first = err })
			}
			<-slots
		})
	}
	wg.Wait()
	return first
}

func convert[From, To any](list []From, one func(From) To) []To {
	converted := slices.Grow([]To(nil), len(list))
	for _, v := range list {
		converted = append(converted, one(v))
	}
	return converted
}
