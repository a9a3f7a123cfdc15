package slab

import "testing"

func TestSlabsAreEmptyAndOfTheNextPowerOfTwo(t *testing.T) {
	var pool Pool[struct{}]
	for range 2 { // the second pass gets used slabs
		for size, want := range map[int]int{1: 1, 512: 512, 513: 1024, 100_000: 128 << 10} {
			s := pool.Get(size)
			if len(s.Bytes) != 0 || cap(s.Bytes) != want {
				t.Errorf("a slab for %d bytes has length %d and capacity %d, want 0 and %d", size, len(s.Bytes), cap(s.Bytes), want)
			}
			s.Bytes = append(s.Bytes, 1)
			pool.Put(s)
		}
	}
}
