package cli

import (
	"io"
	"time"

	"github.com/schollz/progressbar/v3"
)

// progressDelay keeps the bar away from work that is over before it could be read.
const progressDelay = 500 * time.Millisecond

// Unit is what a Progress counts.
type Unit string

// Bytes are shown as sizes. Any other unit is shown as it is written.
const Bytes Unit = "bytes"

// Progress is a bar for long work. The nil Progress shows nothing. It is not safe
// for concurrent use.
type Progress struct {
	bar   *progressbar.ProgressBar
	done  int64
	due   time.Time
	shown bool
}

// NewProgress gives a bar on w, or nil unless w is a terminal. A total of -1 is unknown.
func NewProgress(w io.Writer, label string, total int64, unit Unit) *Progress {
	if !IsTerminal(w) || total == 0 {
		return nil
	}
	rate := progressbar.OptionShowIts()
	if unit == Bytes {
		rate = progressbar.OptionShowBytes(true)
	}
	bar := progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(w), progressbar.OptionSetDescription(Printable(label)), progressbar.OptionSetWidth(20),
		rate, progressbar.OptionSetItsString(string(unit)), progressbar.OptionUseIECUnits(true), progressbar.OptionShowCount(),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(), progressbar.OptionSetSpinnerChangeInterval(0),
	)
	bar.StartWithoutRender()
	return &Progress{bar: bar, due: time.Now().Add(progressDelay)}
}

// Add counts work that is done.
func (p *Progress) Add(n int64) {
	if p == nil {
		return
	}
	p.done += n
	if p.shown = time.Now().After(p.due); p.shown {
		_ = p.bar.Set64(p.done) // a bar that cannot be drawn is no reason to stop
	}
}

// Close takes the bar off the screen.
func (p *Progress) Close() {
	if p != nil && p.shown {
		_ = p.bar.Clear()
	}
}
