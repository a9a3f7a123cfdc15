package packet

// ProtocolLevel is the value of JMQProtocolLevel that JMS 2 clients speak.
const ProtocolLevel = 500

// Flags is the set of flag bits in a packet's header.
type Flags uint16

// The flags that clients use, with their customary letters.
const (
	FlagQueue          Flags = 0x0001 // Q: the destination is a queue
	FlagRedelivered    Flags = 0x0002 // R
	FlagPersistent     Flags = 0x0004 // P
	FlagWantsReply     Flags = 0x0010 // A
	FlagLast           Flags = 0x0020 // L: ends a batch of browsed messages
	FlagConnectionFlow Flags = 0x0040 // F: used up the connection's credit
	FlagCreditSpent    Flags = 0x0100 // C: used up the producer's or consumer's credit
	FlagCompressed     Flags = 0x0400 // Z
	// FlagUnwatched is Quorate's own: the client wants the reply to a send, but its application does not wait for it.
	FlagUnwatched Flags = 0x8000
)

// Has reports whether all of flags are set.
func (f Flags) Has(flags Flags) bool { return f&flags == flags }

// Status is the value of JMQStatus.
type Status int32

// The statuses, which mostly follow HTTP's.
const (
	StatusOK                 Status = 200
	StatusMoved              Status = 301
	StatusNotModified        Status = 304
	StatusBadRequest         Status = 400
	StatusForbidden          Status = 403
	StatusNotFound           Status = 404
	StatusNotAllowed         Status = 405
	StatusTimeout            Status = 408
	StatusConflict           Status = 409
	StatusGone               Status = 410
	StatusPreconditionFailed Status = 412
	StatusInvalidLogin       Status = 413
	StatusResourceFull       Status = 414
	StatusTooLarge           Status = 423
	StatusError              Status = 500
	StatusNotImplemented     Status = 501
	StatusUnavailable        Status = 503
	StatusBadVersion         Status = 505
)

// Values of JMQAckMode. A transacted session has none.
const (
	AckModeAuto   = 1
	AckModeClient = 2
	AckModeDupsOK = 3
	AckModeNone   = 32768
)

// Values of JMQAckType.
const (
	AckTypeConsumed      = 0
	AckTypeUndeliverable = 1
	AckTypeDead          = 2
)

// Values of JMQDeadReason.
const (
	DeadReasonUndeliverable = 0
	DeadReasonExpired       = 1
)

// Values of JMQBodyType in DELETE_CONSUMER.
const (
	BodyTypeNone      = 0
	BodyTypeMessageID = 3
)

// Bits of JMQDestType.
const (
	DestTypeQueue     = 1
	DestTypeTopic     = 2
	DestTypeTemporary = 16
)

// Values of JMQGoodbyeReason.
const (
	GoodbyeShutdown = 1
	GoodbyeError    = 4
)

// Bits of JMQXAFlags, as in the XA specification.
const (
	XAJoin      = 0x00200000
	XAEndScan   = 0x00800000
	XAStartScan = 0x01000000
	XASuspend   = 0x02000000
	XASuccess   = 0x04000000
	XAResume    = 0x08000000
	XAFail      = 0x20000000
	XAOnePhase  = 0x40000000
)

// StateKey names the transaction's state in the body of VERIFY_TRANSACTION_REPLY.
const StateKey = "State"

// Values under StateKey.
const (
	StatePrepared   = 6
	StateCommitted  = 7
	StateRolledBack = 8
)

// InfoStatus is the JMQRequestType of an INFO about the state of a broker.
const InfoStatus = 1

// Unlimited is the value of JMQSize that lifts a limit on credit.
const Unlimited = -1

// Quorate's extensions, which docs/internals/protocol.md describes. See also
// Packet.Sequence and QuorateService.
const (
	// QuorateProtocol (i32) in HELLO offers the extensions; HELLO_REPLY echoes it to accept.
	QuorateProtocol = "QuorateProtocol"
	// QuorateProtocolVersion is the value of QuorateProtocol.
	QuorateProtocolVersion = 1
	// QuorateResendWindow (i64) in HELLO_REPLY is how many milliseconds a numbered send may be repeated for.
	QuorateResendWindow = "QuorateResendWindow"
	// QuorateRevision (i64) in any reply says that the node's catalog has reached this revision.
	QuorateRevision = "QuorateRevision"
	// QuorateCause (str) in a refusal or a GOODBYE says why the node cannot serve.
	QuorateCause = "QuorateCause"
	// QuorateSeen (bool) in DELETE_CONSUMER says that the body lists the IDs of the
	// messages that the application has seen and not acknowledged.
	QuorateSeen = "QuorateSeen"
	// QuorateGatherAcks (bool) in ADD_CONSUMER_REPLY says that no delivery or send waits for this consumer's acknowledgements.
	QuorateGatherAcks = "QuorateGatherAcks"
	// QuorateEndAlone (bool) in ADD_CONSUMER says that the broker may end this consumer with a DELETE_CONSUMER of its own.
	QuorateEndAlone = "QuorateEndAlone"
	// QuorateCursor (str) in BROWSE asks for one page of messages: the first if it is empty. In the reply it says
	// where to go on, and is empty at the end.
	QuorateCursor = "QuorateCursor"

	// CauseNoQuorum is the QuorateCause of a node that cannot reach a majority.
	CauseNoQuorum = "no-quorum"
	// CauseDraining is the QuorateCause of a node that is sending its clients elsewhere.
	CauseDraining = "draining"
	// CauseNodeFull is the QuorateCause of a node that has all the connections it may.
	CauseNodeFull = "node-full"
	// CauseStuck is the QuorateCause of the end of a consumer that acknowledged nothing.
	CauseStuck = "stuck"
)
