// Package javaser reads and writes the part of Java object serialization that
// OpenMQ uses for map and stream message bodies and for the Hashtable bodies of
// control packets: null, strings, byte arrays and boxed primitives.
// Packets use its encoding of strings, modified UTF-8, too.
//
// Nothing is ever instantiated from a class name. Any class outside that subset
// is an error, and decoding takes time and memory in proportion to its input.
package javaser

import "github.com/quoratemq/quorate/fsm/message"

// Entry is one key and value of a map or table.
type Entry struct {
	Key   string
	Value message.Value
}

// ToMap indexes entries by key. As in Java, the last of equal keys wins.
func ToMap(entries []Entry) map[string]message.Value {
	values := make(map[string]message.Value, len(entries))
	for _, entry := range entries {
		values[entry.Key] = entry.Value
	}
	return values
}
