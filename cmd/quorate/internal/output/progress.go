package output

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/term"
)

const (
	barWidth      = 30
	redrawPause   = 100 * time.Millisecond
	eraseLineTail = "\x1b[K"
)

// ProgressBar draws one line on standard error, again and again.
type ProgressBar struct {
	enabled bool
	drawn   time.Time // zero while no line is open
}

// Register adds --progress.
func (b *ProgressBar) Register(flags *pflag.FlagSet) {
	flags.BoolVar(&b.enabled, "progress", IsTerminal(os.Stderr), "show a progress bar (default: if standard error is a terminal)")
	flags.Lookup("progress").DefValue = "false"
}

// IsTerminal tells a terminal from other devices, such as a tape or /dev/null.
func IsTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// Step returns the function that reports on one step, until End. It is nil if the bar is off.
func (b *ProgressBar) Step(label string) func(done, total uint64) {
	if !b.enabled {
		return nil
	}
	began := time.Now()
	return func(done, total uint64) {
		if done != total && time.Since(b.drawn) < redrawPause {
			return
		}
		b.drawn = time.Now()
		fmt.Fprint(os.Stderr, "\r", progressLine(label, done, total, b.drawn.Sub(began)), eraseLineTail)
	}
}

// End finishes the line of a step.
func (b *ProgressBar) End() {
	if !b.drawn.IsZero() {
		fmt.Fprintln(os.Stderr)
	}
	b.drawn = time.Time{}
}

func progressLine(label string, done, total uint64, elapsed time.Duration) string {
	share := 1.0
	if done < total {
		share = float64(done) / float64(total)
	}
	filled := int(share * barWidth)
	line := fmt.Sprintf("%-9s [%s%s] %3d%% of %s", label,
		strings.Repeat("#", filled), strings.Repeat("-", barWidth-filled), int(share*100), ByteSize(total))
	if elapsed > time.Second && share > 0.001 && share < 1 {
		line += fmt.Sprintf(", %v left", time.Duration(float64(elapsed)*(1-share)/share).Round(time.Second))
	}
	return line
}
