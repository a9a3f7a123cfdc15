package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// report prints a command's result, as a document or as a sentence.
func report[T any](o *operator, document T, sentence string) error {
	if o.asJSON {
		return output.JSON(o.cmd.OutOrStdout(), document)
	}
	_, err := fmt.Fprintln(o.cmd.OutOrStdout(), output.Printable(sentence))
	return err
}

// show prints a document or a table. It fails if that lacks something, so that no script takes a part for the whole.
func show[T any](o *operator, document T, warnings []string, fill func(output.Table)) (err error) {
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

// list prints a document or a table, and fails if that is the view of a node without a cluster to see.
func list[T any](o *operator, document T, fill func(output.Table)) error {
	err := show(o, document, nil, fill)
	if s := o.status; err == nil && !s.Ready && s.Cause != cluster.CauseDraining {
		return fmt.Errorf("%s is not ready: %s", s.Node, s.Reason)
	}
	return err
}

// number writes a figure for a table.
func number[N int | int64 | uint32 | uint64](n N) string { return fmt.Sprint(n) }

func yesOrNo(truth bool) string {
	if truth {
		return "yes"
	}
	return "no"
}

// moment writes a time for a table, in the local zone.
func moment(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

// age writes a span in milliseconds for a table.
func age(millis int64) string {
	if span := time.Duration(millis) * time.Millisecond; millis > 0 {
		return cmp.Or(span.Round(time.Second), span).String()
	}
	return ""
}
