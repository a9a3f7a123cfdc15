// Package jepsen holds the fault scenarios that are part of every test run: each puts
// real nodes through one event under a pipelined load, and checks what it should lead to.
// The package suite mixes faults at random.
package jepsen
