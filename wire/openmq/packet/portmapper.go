package packet

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
)

// PortMapQuery is all that a client says to the port mapper.
const PortMapQuery = portMapVersion + "\n"

const (
	portMapVersion = "101"
	maxPortMapSize = 64 << 10
)

// Service is one line of a port map.
type Service struct {
	Name     string
	Protocol string // "tcp" or "tls"
	Type     string // "NORMAL" for the services that JMS clients use
	Port     int
}

// Names of services.
const (
	JMSServiceName     = "jms"
	TLSServiceName     = "ssljms"
	QuorateServiceName = "quorate"
)

// JMSService is the line that Java clients look for.
func JMSService(port int) Service { return Service{JMSServiceName, "tcp", "NORMAL", port} }

// TLSService is JMSService inside TLS.
func TLSService(port int) Service { return Service{TLSServiceName, "tls", "NORMAL", port} }

// QuorateService is the line by which a Quorate node says that the port which
// answered speaks packets too, even if it offers no JMSService just now.
func QuorateService(port int) Service { return Service{QuorateServiceName, "tcp", "QUORATE", port} }

// PortMap is the port mapper's answer.
type PortMap struct {
	Instance string
	Services []Service
}

// Find returns the service with that name, unless it is missing or has no port.
func (m PortMap) Find(name string) (Service, bool) {
	for _, s := range m.Services {
		if s.Name == name && s.Port != 0 {
			return s, true
		}
	}
	return Service{}, false
}

// Append appends the answer as text.
func (m PortMap) Append(dst []byte) []byte {
	dst = fmt.Appendf(dst, "%s %s %d\n", portMapVersion, word(m.Instance), formatVersion)
	for _, s := range m.Services {
		dst = fmt.Appendf(dst, "%s %s %s %d\n", word(s.Name), word(s.Protocol), word(s.Type), s.Port)
	}
	return append(dst, ".\n"...)
}

// word makes text safe as one field of a line.
func word(text string) string {
	return strings.Map(func(r rune) rune {
		if r <= ' ' || r >= unicode.MaxASCII {
			return '_'
		}
		return r
	}, cmp.Or(text, "_"))
}

// ReadPortMap reads an answer of bounded size, and may read past its end. Lines
// that describe no service are ignored.
func ReadPortMap(source io.Reader) (PortMap, error) {
	lines := bufio.NewScanner(io.LimitReader(source, maxPortMapSize))
	var m PortMap
	for first := true; lines.Scan(); first = false {
		switch fields := strings.Fields(lines.Text()); {
		case first && (len(fields) < 2 || fields[0] != portMapVersion):
			return PortMap{}, fmt.Errorf("not a port mapper: it answered %.40q", lines.Text())
		case first:
			m.Instance = fields[1]
		case lines.Text() == ".":
			return m, nil
		case len(fields) >= 4:
			if port, err := strconv.ParseUint(fields[3], 10, 16); err == nil {
				m.Services = append(m.Services, Service{fields[0], fields[1], fields[2], int(port)})
			}
		}
	}
	return PortMap{}, fmt.Errorf("reading the port map: %w", cmp.Or(lines.Err(), io.ErrUnexpectedEOF))
}
