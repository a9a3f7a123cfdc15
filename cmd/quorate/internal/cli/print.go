package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/quoratemq/quorate/cluster/readiness"
	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// report prints a command's result, as a document or as a sentence.
func report(o *operator, document any, sentence string) error {
	return output.Result(o.cmd.OutOrStdout(), o.asJSON, document, output.Printable(sentence)+"\n")
}

// show prints a document or a table. It then fails if there are warnings, which say what is missing.
func show(o *operator, document any, warnings []string, fill func(output.Table)) (err error) {
	if o.asJSON {
		err = output.JSON(o.cmd.OutOrStdout(), document)
	} else {
		t := output.NewTable(o.cmd.OutOrStdout())
		fill(t)
		err = t.Flush()
	}
	if err == nil && len(warnings) > 0 {
		return fmt.Errorf("this is incomplete: %s", strings.Join(warnings, "; "))
	}
	return err
}

// showRows prints a list as an array, or as a table with a row for each item.
func showRows[Item any](o *operator, page api.Page[Item], headings string, row func(Item) []string) error {
	return show(o, page.Items, page.Warnings, func(t output.Table) {
		t.Row(strings.Split(headings, ", ")...)
		for _, item := range page.Items {
			t.Row(row(item)...)
		}
	})
}

// showStatus prints a part of o.status. It then fails if the node that gave it is not ready, unless that is because it drains.
func showStatus(o *operator, document any, fill func(output.Table)) error {
	err := show(o, document, nil, fill)
	if s := o.status; err == nil && !s.Ready && s.Cause != readiness.CauseDraining {
		return notReady(s)
	}
	return err
}

// number formats a number for a table.
func number[N int | int64 | uint32 | uint64](n N) string { return fmt.Sprint(n) }

func yesOrNo(truth bool) string {
	if truth {
		return "yes"
	}
	return "no"
}

// localTime formats a time for a table.
func localTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

// age formats a span in milliseconds for a table.
func age(millis int64) string {
	if span := time.Duration(millis) * time.Millisecond; millis > 0 {
		return cmp.Or(span.Round(time.Second), span).String()
	}
	return ""
}

// callAndReport sends a request, and prints its answer as JSON or as a sentence.
func callAndReport[Request, Answer any](ctx context.Context, o *operator, route api.Route[Request, Answer], request Request, sentence func(Answer) string) error {
	answer, err := call(ctx, o, route, request)
	if err != nil {
		return err
	}
	return report(o, answer, sentence(answer))
}
