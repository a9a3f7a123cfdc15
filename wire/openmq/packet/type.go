package packet

import "fmt"

// Type says what a packet is.
type Type uint16

// The packet types. The first six are JMS messages, numbered as message.BodyKind.
const (
	TextMessage              Type = 1
	BytesMessage             Type = 2
	MapMessage               Type = 3
	StreamMessage            Type = 4
	ObjectMessage            Type = 5
	PlainMessage             Type = 6
	SendReply                Type = 9
	Hello                    Type = 10
	HelloReply               Type = 11
	Authenticate             Type = 12
	AuthenticateReply        Type = 13
	AddConsumer              Type = 14
	AddConsumerReply         Type = 15
	DeleteConsumer           Type = 16
	DeleteConsumerReply      Type = 17
	AddProducer              Type = 18
	AddProducerReply         Type = 19
	Start                    Type = 20
	Stop                     Type = 22
	StopReply                Type = 23
	Acknowledge              Type = 24
	AcknowledgeReply         Type = 25
	Browse                   Type = 26
	BrowseReply              Type = 27
	Goodbye                  Type = 28
	GoodbyeReply             Type = 29
	Redeliver                Type = 32
	CreateDestination        Type = 34
	CreateDestinationReply   Type = 35
	DestroyDestination       Type = 36
	DestroyDestinationReply  Type = 37
	AuthenticateRequest      Type = 38
	VerifyDestination        Type = 40
	VerifyDestinationReply   Type = 41
	Deliver                  Type = 42
	DeliverReply             Type = 43
	StartTransaction         Type = 44
	StartTransactionReply    Type = 45
	CommitTransaction        Type = 46
	CommitTransactionReply   Type = 47
	RollbackTransaction      Type = 48
	RollbackTransactionReply Type = 49
	SetClientID              Type = 50
	SetClientIDReply         Type = 51
	ResumeFlow               Type = 52
	Ping                     Type = 54
	PingReply                Type = 55
	PrepareTransaction       Type = 56
	PrepareTransactionReply  Type = 57
	EndTransaction           Type = 58
	EndTransactionReply      Type = 59
	RecoverTransaction       Type = 60
	RecoverTransactionReply  Type = 61
	GenerateUID              Type = 62
	GenerateUIDReply         Type = 63
	DeleteProducer           Type = 66
	DeleteProducerReply      Type = 67
	CreateSession            Type = 68
	CreateSessionReply       Type = 69
	DestroySession           Type = 70
	DestroySessionReply      Type = 71
	InfoRequest              Type = 72
	Info                     Type = 73
	GetLicense               Type = 76
	GetLicenseReply          Type = 77
	VerifyTransaction        Type = 78
	VerifyTransactionReply   Type = 79
)

var typeNames = [...]string{
	TextMessage:              "TEXT_MESSAGE",
	BytesMessage:             "BYTES_MESSAGE",
	MapMessage:               "MAP_MESSAGE",
	StreamMessage:            "STREAM_MESSAGE",
	ObjectMessage:            "OBJECT_MESSAGE",
	PlainMessage:             "MESSAGE",
	SendReply:                "SEND_REPLY",
	Hello:                    "HELLO",
	HelloReply:               "HELLO_REPLY",
	Authenticate:             "AUTHENTICATE",
	AuthenticateReply:        "AUTHENTICATE_REPLY",
	AddConsumer:              "ADD_CONSUMER",
	AddConsumerReply:         "ADD_CONSUMER_REPLY",
	DeleteConsumer:           "DELETE_CONSUMER",
	DeleteConsumerReply:      "DELETE_CONSUMER_REPLY",
	AddProducer:              "ADD_PRODUCER",
	AddProducerReply:         "ADD_PRODUCER_REPLY",
	Start:                    "START",
	Stop:                     "STOP",
	StopReply:                "STOP_REPLY",
	Acknowledge:              "ACKNOWLEDGE",
	AcknowledgeReply:         "ACKNOWLEDGE_REPLY",
	Browse:                   "BROWSE",
	BrowseReply:              "BROWSE_REPLY",
	Goodbye:                  "GOODBYE",
	GoodbyeReply:             "GOODBYE_REPLY",
	Redeliver:                "REDELIVER",
	CreateDestination:        "CREATE_DESTINATION",
	CreateDestinationReply:   "CREATE_DESTINATION_REPLY",
	DestroyDestination:       "DESTROY_DESTINATION",
	DestroyDestinationReply:  "DESTROY_DESTINATION_REPLY",
	AuthenticateRequest:      "AUTHENTICATE_REQUEST",
	VerifyDestination:        "VERIFY_DESTINATION",
	VerifyDestinationReply:   "VERIFY_DESTINATION_REPLY",
	Deliver:                  "DELIVER",
	DeliverReply:             "DELIVER_REPLY",
	StartTransaction:         "START_TRANSACTION",
	StartTransactionReply:    "START_TRANSACTION_REPLY",
	CommitTransaction:        "COMMIT_TRANSACTION",
	CommitTransactionReply:   "COMMIT_TRANSACTION_REPLY",
	RollbackTransaction:      "ROLLBACK_TRANSACTION",
	RollbackTransactionReply: "ROLLBACK_TRANSACTION_REPLY",
	SetClientID:              "SET_CLIENTID",
	SetClientIDReply:         "SET_CLIENTID_REPLY",
	ResumeFlow:               "RESUME_FLOW",
	Ping:                     "PING",
	PingReply:                "PING_REPLY",
	PrepareTransaction:       "PREPARE_TRANSACTION",
	PrepareTransactionReply:  "PREPARE_TRANSACTION_REPLY",
	EndTransaction:           "END_TRANSACTION",
	EndTransactionReply:      "END_TRANSACTION_REPLY",
	RecoverTransaction:       "RECOVER_TRANSACTION",
	RecoverTransactionReply:  "RECOVER_TRANSACTION_REPLY",
	GenerateUID:              "GENERATE_UID",
	GenerateUIDReply:         "GENERATE_UID_REPLY",
	DeleteProducer:           "DELETE_PRODUCER",
	DeleteProducerReply:      "DELETE_PRODUCER_REPLY",
	CreateSession:            "CREATE_SESSION",
	CreateSessionReply:       "CREATE_SESSION_REPLY",
	DestroySession:           "DESTROY_SESSION",
	DestroySessionReply:      "DESTROY_SESSION_REPLY",
	InfoRequest:              "INFO_REQUEST",
	Info:                     "INFO",
	GetLicense:               "GET_LICENSE",
	GetLicenseReply:          "GET_LICENSE_REPLY",
	VerifyTransaction:        "VERIFY_TRANSACTION",
	VerifyTransactionReply:   "VERIFY_TRANSACTION_REPLY",
}

func (t Type) String() string {
	if int(t) < len(typeNames) && typeNames[t] != "" {
		return typeNames[t]
	}
	return fmt.Sprintf("TYPE_%d", uint16(t))
}

// IsMessage reports whether t carries a JMS message.
func (t Type) IsMessage() bool { return t >= TextMessage && t <= PlainMessage }

// Reply returns the type of the reply to a request of type t.
func (t Type) Reply() Type {
	if t.IsMessage() {
		return SendReply
	}
	return t + 1
}
