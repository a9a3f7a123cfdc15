package messaging

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/wire/client"
)

// parseProperties reads flags of the form K=V or K:TYPE=V. A type is never
// guessed, since a selector tells the string "7" from the number.
func parseProperties(flags []string) (client.Properties, error) {
	properties := make(client.Properties)
	for _, flag := range flags {
		key, text, found := strings.Cut(flag, "=")
		name, kind, typed := strings.Cut(key, ":")
		if !found || name == "" {
			return nil, command.UsageErrorf("--property %q is not K=V or K:TYPE=V", flag)
		}
		if _, repeated := properties[name]; repeated {
			return nil, command.UsageErrorf("--property %q is given twice", name)
		}
		if !typed {
			kind = "string"
		}
		value, err := parseValue(kind, text)
		if errors.As(err, new(*strconv.NumError)) {
			return nil, command.UsageErrorf("--property %q: %q is not a valid %s", name, text, kind)
		} else if err != nil {
			return nil, command.UsageErrorf("--property %q: %w", name, err)
		}
		properties[name] = value
	}
	return properties, nil
}

func parseValue(kind, text string) (client.Value, error) {
	switch kind {
	case "string":
		return client.StringValue(text), nil
	case "boolean":
		v, err := strconv.ParseBool(text)
		return client.BoolValue(v), err
	case "byte":
		v, err := strconv.ParseInt(text, 10, 8)
		return client.ByteValue(int8(v)), err
	case "short":
		v, err := strconv.ParseInt(text, 10, 16)
		return client.ShortValue(int16(v)), err
	case "int":
		v, err := strconv.ParseInt(text, 10, 32)
		return client.IntValue(int32(v)), err
	case "long":
		v, err := strconv.ParseInt(text, 10, 64)
		return client.LongValue(v), err
	case "float":
		v, err := strconv.ParseFloat(text, 32)
		return client.FloatValue(float32(v)), err
	case "double":
		v, err := strconv.ParseFloat(text, 64)
		return client.DoubleValue(v), err
	}
	return client.Value{}, fmt.Errorf("the type %q is not one of string, boolean, byte, short, int, long, float and double", kind)
}
