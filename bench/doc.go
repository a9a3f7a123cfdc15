// Package bench measures real clusters: their speed, and the pauses that clients
// see when nodes fail. It holds only benchmarks, which `make bench` runs.
package bench
