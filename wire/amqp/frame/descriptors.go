package frame

// The numeric descriptors.
const (
	codeOpen           = 0x10
	codeBegin          = 0x11
	codeAttach         = 0x12
	codeFlow           = 0x13
	codeTransfer       = 0x14
	codeDisposition    = 0x15
	codeDetach         = 0x16
	codeEnd            = 0x17
	codeClose          = 0x18
	codeError          = 0x1d
	codeSource         = 0x28
	codeTarget         = 0x29
	codeCoordinator    = 0x30
	codeDeclare        = 0x31
	codeDischarge      = 0x32
	codeTransactional  = 0x34
	codeSASLMechanisms = 0x40
	codeSASLInit       = 0x41
	codeSASLChallenge  = 0x42
	codeSASLResponse   = 0x43
	codeSASLOutcome    = 0x44
	codeValueSection   = 0x77

	codeDeleteOnClose = 0x2b
	codeNoLocal       = 0x0000468C00000003
	codeSelector      = 0x0000468C00000004
)

// names has the types whose symbolic descriptor is amqp:NAME:list.
var names = map[uint64]string{
	codeOpen: "open", codeBegin: "begin", codeAttach: "attach", codeFlow: "flow", codeTransfer: "transfer",
	codeDisposition: "disposition", codeDetach: "detach", codeEnd: "end", codeClose: "close", codeError: "error",
	uint64(Received): "received", uint64(Accepted): "accepted", uint64(Rejected): "rejected", uint64(Released): "released",
	uint64(Modified): "modified", uint64(Declared): "declared", codeTransactional: "transactional-state",
	codeSource: "source", codeTarget: "target", codeDeleteOnClose: "delete-on-close",
	codeCoordinator: "coordinator", codeDeclare: "declare", codeDischarge: "discharge",
	codeSASLMechanisms: "sasl-mechanisms", codeSASLInit: "sasl-init", codeSASLChallenge: "sasl-challenge",
	codeSASLResponse: "sasl-response", codeSASLOutcome: "sasl-outcome",
}

// descriptors gives the number for each symbolic descriptor.
var descriptors = func() map[string]uint64 {
	all := map[string]uint64{
		"amqp:amqp-value:*": codeValueSection, "apache.org:no-local-filter:list": codeNoLocal, "apache.org:selector-filter:string": codeSelector,
	}
	for code, name := range names {
		all["amqp:"+name+":list"] = code
	}
	return all
}()
