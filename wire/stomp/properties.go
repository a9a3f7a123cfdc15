package stomp

import (
	"fmt"
	"strings"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

const (
	// propertyPrefix goes before a property's name where that alone would be a header of the protocol.
	propertyPrefix = "property."
	groupSequence  = "JMSXGroupSeq"
)

// readProperties appends the headers that the protocol has no use for.
func readProperties(properties message.Properties, f *frame.Frame) (message.Properties, error) {
	for _, h := range f.Headers {
		if reserved(h.Name) {
			continue
		}
		name := strings.TrimPrefix(h.Name, propertyPrefix)
		if _, repeated := properties.Get(name); !repeated {
			properties = append(properties, message.Property{Name: name, Value: message.String(h.Value)})
		}
	}
	types := f.Get(headerPropertyTypes)
	if strings.Count(types, ",") > frameLimits.Headers {
		return nil, fmt.Errorf("%s has more than %d entries", headerPropertyTypes, frameLimits.Headers)
	}
	_, untypedSequence := properties.Get(groupSequence)
	for entry := range strings.SplitSeq(types, ",") {
		if strings.TrimSpace(entry) == "" {
			continue
		}
		name, kind, _ := strings.Cut(entry, "=")
		name = strings.TrimSpace(name)
		if err := retype(properties, name, strings.TrimSpace(kind)); err != nil {
			return nil, err
		}
		untypedSequence = untypedSequence && name != groupSequence
	}
	if untypedSequence {
		return properties, retype(properties, groupSequence, "int") // as JMS defines it
	}
	return properties, nil
}

func retype(properties message.Properties, name, kind string) error {
	text, present := properties.Get(name)
	if !present {
		return fmt.Errorf("%s names %.64q, which the message does not have", headerPropertyTypes, name)
	}
	value, err := message.ParseValue(kind, text.String())
	if err != nil {
		return fmt.Errorf("property %.64q is %.32q, which is not of type %.32q "+
			"(the types are boolean, byte, short, int, long, float, double and string)", name, text, kind)
	}
	properties.Set(name, value)
	return nil
}

// typeable reports whether a property can be listed among the types. content-type cannot, because the body may replace it.
func typeable(name string) bool {
	return !strings.ContainsAny(name, ",=") && name == strings.TrimSpace(name) && name != headerContentType
}

// addProperties is the inverse of readProperties.
func addProperties(f *frame.Frame, properties message.Properties) {
	var types []string
	for _, p := range properties {
		name, text := p.Name, p.Value.String()
		if kind := p.Value.Kind(); kind != message.ObjectKind && (kind != message.StringKind || name == groupSequence) && typeable(name) {
			types = append(types, name+"="+kind.String())
		}
		// Some clients trim names, and so would take " ack" for "ack".
		if reserved(strings.TrimSpace(name)) || strings.HasPrefix(name, propertyPrefix) {
			name = propertyPrefix + name
		} else if isSendControl(name) { // see takeControls
			f.Add(propertyPrefix+name, text)
		}
		f.Add(name, text)
	}
	if len(types) > 0 {
		f.Add(headerPropertyTypes, strings.Join(types, ","))
	}
}
