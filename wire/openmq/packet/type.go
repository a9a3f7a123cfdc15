package packet

import "fmt"

// Type says what a packet is.
type Type uint16

// The packet types. The first six are JMS messages, numbered as message.BodyKind.
// A reply has the number after that of its request. Only the replies that code refers to are listed.
const (
	TextMessage             Type = 1
	BytesMessage            Type = 2
	MapMessage              Type = 3
	StreamMessage           Type = 4
	ObjectMessage           Type = 5
	PlainMessage            Type = 6
	SendReply               Type = 9
	Hello                   Type = 10
	Authenticate            Type = 12
	AuthenticateReply       Type = 13
	AddConsumer             Type = 14
	DeleteConsumer          Type = 16
	AddProducer             Type = 18
	Start                   Type = 20
	Stop                    Type = 22
	Acknowledge             Type = 24
	AcknowledgeReply        Type = 25
	Browse                  Type = 26
	BrowseReply             Type = 27
	Goodbye                 Type = 28
	Redeliver               Type = 32
	CreateDestination       Type = 34
	DestroyDestination      Type = 36
	AuthenticateRequest     Type = 38
	VerifyDestination       Type = 40
	Deliver                 Type = 42
	StartTransaction        Type = 44
	CommitTransaction       Type = 46
	CommitTransactionReply  Type = 47
	RollbackTransaction     Type = 48
	SetClientID             Type = 50
	ResumeFlow              Type = 52
	Ping                    Type = 54
	PingReply               Type = 55
	PrepareTransaction      Type = 56
	PrepareTransactionReply Type = 57
	EndTransaction          Type = 58
	RecoverTransaction      Type = 60
	GenerateUID             Type = 62
	DeleteProducer          Type = 66
	CreateSession           Type = 68
	DestroySession          Type = 70
	InfoRequest             Type = 72
	Info                    Type = 73
	GetLicense              Type = 76
	VerifyTransaction       Type = 78
)

var typeNames = [...]string{
	TextMessage:         "TEXT_MESSAGE",
	BytesMessage:        "BYTES_MESSAGE",
	MapMessage:          "MAP_MESSAGE",
	StreamMessage:       "STREAM_MESSAGE",
	ObjectMessage:       "OBJECT_MESSAGE",
	PlainMessage:        "MESSAGE",
	SendReply:           "SEND_REPLY",
	Hello:               "HELLO",
	Authenticate:        "AUTHENTICATE",
	AddConsumer:         "ADD_CONSUMER",
	DeleteConsumer:      "DELETE_CONSUMER",
	AddProducer:         "ADD_PRODUCER",
	Start:               "START",
	Stop:                "STOP",
	Acknowledge:         "ACKNOWLEDGE",
	Browse:              "BROWSE",
	Goodbye:             "GOODBYE",
	Redeliver:           "REDELIVER",
	CreateDestination:   "CREATE_DESTINATION",
	DestroyDestination:  "DESTROY_DESTINATION",
	AuthenticateRequest: "AUTHENTICATE_REQUEST",
	VerifyDestination:   "VERIFY_DESTINATION",
	Deliver:             "DELIVER",
	StartTransaction:    "START_TRANSACTION",
	CommitTransaction:   "COMMIT_TRANSACTION",
	RollbackTransaction: "ROLLBACK_TRANSACTION",
	SetClientID:         "SET_CLIENTID",
	ResumeFlow:          "RESUME_FLOW",
	Ping:                "PING",
	PrepareTransaction:  "PREPARE_TRANSACTION",
	EndTransaction:      "END_TRANSACTION",
	RecoverTransaction:  "RECOVER_TRANSACTION",
	GenerateUID:         "GENERATE_UID",
	DeleteProducer:      "DELETE_PRODUCER",
	CreateSession:       "CREATE_SESSION",
	DestroySession:      "DESTROY_SESSION",
	InfoRequest:         "INFO_REQUEST",
	Info:                "INFO",
	GetLicense:          "GET_LICENSE",
	VerifyTransaction:   "VERIFY_TRANSACTION",
}

func (t Type) String() string {
	if int(t) < len(typeNames) && typeNames[t] != "" {
		return typeNames[t]
	}
	if t > Hello && t%2 == 1 && int(t) <= len(typeNames) && typeNames[t-1] != "" {
		return typeNames[t-1] + "_REPLY"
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
