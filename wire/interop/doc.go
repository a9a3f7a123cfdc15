// Package interop tests real clusters with other projects' clients. It has
// only tests, behind the build tag interop; `make interop` runs them.
//
// The Java side lives under java/. A scenario is a public method of a subclass
// of Scenarios, and makes its own assertions. The Go side starts the cluster,
// runs each scenario in a JVM of its own, and injects faults at the points where
// the scenario stops to ask for them. The AMQP tests share a few JVMs, and an
// address that begins with amqp:// makes a scenario use Qpid JMS.
//
// The tests need a JDK, 17 or later. The client is taken from IMQ_CLASSPATH if
// that is set. Otherwise Maven fetches it into .tools/, as it does Spring.
// The STOMP and AMQP tests need Python with pip, and Node with npm. Their scripts
// and pinned packages are under python/ and node/. pip builds Proton, which takes
// a C compiler and Python's headers.
//
// A test whose tools are missing skips, or fails if REQUIRE_ALL_TESTS is set, as in CI.
//
// BenchmarkStockClient also runs a real OpenMQ broker, if OPENMQ_HOME names the
// folder mq of its distribution.
package interop
