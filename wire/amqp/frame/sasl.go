package frame

// SASLMechanisms is the server's offer.
type SASLMechanisms struct{ Mechanisms []string }

func (*SASLMechanisms) descriptor() uint64 { return codeSASLMechanisms }
func (m *SASLMechanisms) code(c *coder)    { c.required().symbols(&m.Mechanisms) }

// SASLInit is the client's choice. Response is nil if the client waits for a challenge, and points into the frame.
type SASLInit struct {
	Mechanism string
	Response  []byte
}

func (*SASLInit) descriptor() uint64 { return codeSASLInit }

func (i *SASLInit) code(c *coder) {
	c.required().symbol(&i.Mechanism)
	c.binary(&i.Response)
}

// SASLChallenge asks the client for a response.
type SASLChallenge struct{ Challenge []byte }

func (*SASLChallenge) descriptor() uint64 { return codeSASLChallenge }
func (s *SASLChallenge) code(c *coder)    { c.required().binary(&s.Challenge) }

// SASLResponse answers a challenge. Response points into the frame.
type SASLResponse struct{ Response []byte }

func (*SASLResponse) descriptor() uint64 { return codeSASLResponse }
func (s *SASLResponse) code(c *coder)    { c.binary(&s.Response) }

// SASLCode is the result of a login.
type SASLCode uint8

// The codes that a server here gives.
const (
	SASLOK SASLCode = 0
	// SASLAuth refuses the credentials. Clients do not try again.
	SASLAuth SASLCode = 1
	// SASLTemporary says that they cannot be checked just now.
	SASLTemporary SASLCode = 4
)

// SASLOutcome ends the exchange.
type SASLOutcome struct{ Code SASLCode }

func (*SASLOutcome) descriptor() uint64 { return codeSASLOutcome }
func (o *SASLOutcome) code(c *coder)    { number(c.required(), &o.Code, 0) }
