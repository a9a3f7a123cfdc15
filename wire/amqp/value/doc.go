// Package value is the type system of AMQP 1.0: it reads and writes encoded values.
//
// A [Reader] checks the whole structure of a value before it returns it: every format code, size and
// count, and the depth. So a [Value] is always well formed, and its methods fail only if it has
// another type. A Value points into the bytes that were read, and reading allocates nothing.
//
// The Append functions write the shortest encoding of a value.
package value
