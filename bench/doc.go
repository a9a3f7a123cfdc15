// Package bench measures real clusters with `quorate bench`. It holds only
// benchmarks, which `make bench` runs.
package bench
