// Package disk tests a partition's three replicas on simulated disks, which can
// lose power, fill up, stall and rot. It holds only tests.
package disk
