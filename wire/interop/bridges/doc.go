// Package bridges tests bridges against real brokers: OpenMQ over its own protocol
// and over STOMP, ActiveMQ Classic, Artemis and RabbitMQ. It has only tests, behind
// the build tag interop; `make interop` runs them, on Linux.
//
// Maven fetches the Java brokers into .tools/. ActiveMQ and Artemis run from their
// jars under a launcher, with a JMS application (driver/) in the same JVM. RabbitMQ is
// the installed rabbitmq-server, or the one that RABBITMQ_SERVER names. The tests of a
// broker that is not available skip, or fail if REQUIRE_ALL_TESTS is set, as in CI.
package bridges
