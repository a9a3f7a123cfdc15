package listen

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/client/listener"
)

// handler hands messages to a command or a URL.
type handler struct {
	spec           *listenerSpec
	stdout, stderr io.Writer
}

func (h handler) handle(ctx context.Context, d *listener.Delivery) (*client.Message, error) {
	in, err := inputOf(d)
	if err != nil {
		return nil, err
	}
	out := &boundedOutput{limit: h.spec.maxOutput}
	var contentType string
	if h.spec.exec != "" {
		err = h.execute(ctx, in, out)
	} else {
		contentType, err = h.post(ctx, in, out)
	}
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	if d.ReplyTo.IsZero() && h.spec.config.ReplyTo.IsZero() {
		return nil, h.print(out.data)
	}
	reply := client.NewBytesMessage(out.data)
	if d.Kind() != client.BytesBody && utf8.Valid(out.data) {
		reply = client.NewTextMessage(string(out.data))
	}
	if property := h.spec.config.ContentType.Property; property != "" && contentType != "" {
		reply.SetProperty(property, client.StringValue(contentType))
	}
	return reply, nil
}

// print writes whole lines, and all at once, so that workers' outputs do not mix.
func (h handler) print(output []byte) error {
	if len(output) == 0 {
		return nil
	}
	if !bytes.HasSuffix(output, []byte("\n")) {
		output = append(output, '\n')
	}
	_, err := h.stdout.Write(output)
	return err
}

// handlerInput is a message as text. The sender chose all of it, so none of it may be interpreted.
type handlerInput struct {
	body        []byte
	contentType string // as the listener's settings give it
	fallback    string // the content type that suits the kind of body
	headers     []messageHeader
	properties  client.Properties
}

// messageHeader is a JMS header under a fixed name, written like that of an HTTP header.
type messageHeader struct{ name, value string }

func inputOf(d *listener.Delivery) (in handlerInput, err error) {
	in = handlerInput{contentType: d.ContentType, fallback: "application/json", properties: d.Properties}
	if in.body = output.StructuredBody(d.Message); in.body == nil {
		in.fallback = "application/octet-stream"
		if d.Kind() == client.TextBody {
			in.fallback = "text/plain; charset=utf-8"
		}
		if in.body, err = d.Body(); err != nil {
			return in, err
		}
	}
	instant := func(t time.Time) string {
		if t.IsZero() {
			return ""
		}
		return output.JSONTime(t).Format(time.RFC3339Nano)
	}
	in.headers = []messageHeader{
		{"JMS-Message-ID", d.ID.String()}, {"JMS-Destination", d.Destination.String()},
		{"JMS-Correlation-ID", d.CorrelationID}, {"JMS-Reply-To", d.ReplyTo.String()}, {"JMS-Type", d.Type},
		{"JMS-Timestamp", instant(d.Timestamp)}, {"JMS-Expiration", instant(d.Expiration)},
		{"JMS-Priority", strconv.Itoa(d.Priority)}, {"JMS-Persistent", strconv.FormatBool(d.Persistent)},
		{"JMS-Redelivered", strconv.FormatBool(d.Redelivered)}, {"JMS-Delivery-Count", strconv.Itoa(d.DeliveryCount)},
		{"JMS-Body-Type", d.Kind().String()},
	}
	return in, nil
}

// boundedOutput refuses to grow past its limit, and then calls onFull if it is set.
type boundedOutput struct {
	data   []byte
	limit  int64
	onFull func(error)
}

func (o *boundedOutput) Write(p []byte) (int, error) {
	if int64(len(o.data)+len(p)) > o.limit {
		err := fmt.Errorf("the output is longer than the max_output of %d bytes", o.limit)
		if o.onFull != nil {
			o.onFull(err)
		}
		return 0, err
	}
	o.data = append(o.data, p...)
	return len(p), nil
}
