package packet

// Properties of every reply.
const (
	JMQStatus = "JMQStatus"
	JMQReason = "JMQReason"
)

// EnableFailover is the text property of GET_LICENSE_REPLY that allows a Java client to reconnect.
const EnableFailover = "imq.enable_failover"

// Properties of connecting, logging in and closing.
const (
	JMQProtocolLevel       = "JMQProtocolLevel"
	JMQVersion             = "JMQVersion"
	JMQUserAgent           = "JMQUserAgent"
	JMQRBufferSize         = "JMQRBufferSize"
	JMQReconnectable       = "JMQReconnectable"
	JMQHAClient            = "JMQHAClient"
	JMQHA                  = "JMQHA"
	JMQConnectionID        = "JMQConnectionID"
	JMQBrokerSessionID     = "JMQBrokerSessionID"
	JMQClusterID           = "JMQClusterID"
	JMQStoreSession        = "JMQStoreSession"
	JMQStoreOwner          = "JMQStoreOwner"
	JMQBrokerList          = "JMQBrokerList"
	JMQAuthType            = "JMQAuthType"
	JMQChallenge           = "JMQChallenge"
	JMQClientID            = "JMQClientID"
	JMQShare               = "JMQShare"
	JMQNamespace           = "JMQNamespace"
	JMQBlock               = "JMQBlock"
	JMQExit                = "JMQExit"
	JMQGoodbyeReason       = "JMQGoodbyeReason"
	JMQGoodbyeReasonString = "JMQGoodbyeReasonString"
)

// Properties of sessions, destinations, producers and credit.
const (
	JMQSessionID   = "JMQSessionID"
	JMQAckMode     = "JMQAckMode"
	JMQDestination = "JMQDestination"
	JMQDestType    = "JMQDestType"
	JMQCanCreate   = "JMQCanCreate"
	JMQProducerID  = "JMQProducerID"
	JMQBytes       = "JMQBytes"
	JMQSize        = "JMQSize"
)

// Properties of consumers and acknowledgements.
const (
	JMQConsumerID                   = "JMQConsumerID"
	JMQOldConsumerID                = "JMQOldConsumerID"
	JMQSelector                     = "JMQSelector"
	JMQNoLocal                      = "JMQNoLocal"
	JMQReconnect                    = "JMQReconnect"
	JMQDurableName                  = "JMQDurableName"
	JMQJMSShare                     = "JMQJMSShare"
	JMQSharedSubscriptionName       = "JMQSharedSubscriptionName"
	JMQAckType                      = "JMQAckType"
	JMQDeadReason                   = "JMQDeadReason"
	JMQSetRedelivered               = "JMQSetRedelivered"
	JMQBodyType                     = "JMQBodyType"
	JMQRedeliverAll                 = "JMQRedeliverAll"
	JMQLastDeliveredIDInTransaction = "JMQLastDeliveredIDInTransaction"
)

// Properties of transactions.
const (
	JMQTransactionID  = "JMQTransactionID"
	JMQAutoRollback   = "JMQAutoRollback"
	JMQXAFlags        = "JMQXAFlags"
	JMQXAOnePhase     = "JMQXAOnePhase"
	JMQNoOp           = "JMQNoOp"
	JMQUpdateConsumed = "JMQUpdateConsumed"
	JMQRedeliver      = "JMQRedeliver"
	JMQQuantity       = "JMQQuantity"
)

// JMQRequestType says what an INFO is about.
const JMQRequestType = "JMQRequestType"

// Properties of JMS messages that the protocol gives a meaning.
const (
	// CompressProperty (bool) asks the Java client to compress the body.
	CompressProperty = "JMS_SUN_COMPRESS"
	// UncompressedSizeProperty (i32) is what the Java client needs to inflate a body.
	UncompressedSizeProperty = "JMS_SUN_UNCOMPRESSED_SIZE"
	// CompressedSizeProperty (i32) is the size of a compressed body.
	CompressedSizeProperty = "JMS_SUN_COMPRESSED_SIZE"
	// DeliveryCountProperty is made by the consumer from Packet.DeliveryCount.
	DeliveryCountProperty = "JMSXDeliveryCount"
)
