// Package peer runs other brokers on loopback, for benchmarks and for the tests of
// bridges. Their data is in the test's temporary directory, and they end with the
// test. Starting them works on Linux only.
package peer
