package broker

import (
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"go.uber.org/zap"
)

const (
	// Within denialWindow no line is repeated, one culprit gets maxLinesEach, so
	// that it cannot crowd out the others, and all together get maxDenialLines.
	denialWindow   = time.Minute
	maxLinesEach   = 20
	maxDenialLines = 500
)

// culprit is a user at an address. For a failed log-in it is the address alone.
type culprit struct {
	user string
	host netip.Addr
}

type denialLine struct {
	culprit
	operation, kind, name string
}

// denialLog writes refusals and failed log-ins, at a bounded rate.
type denialLog struct {
	log *zap.Logger

	mu      sync.Mutex // guards the rest
	began   time.Time  // the window
	written map[denialLine]bool
	linesOf map[culprit]int
	leftOut int // since the last line
}

func newDenialLog(log *zap.Logger) *denialLog {
	return &denialLog{log: log, written: map[denialLine]bool{}, linesOf: map[culprit]int{}}
}

// admit reports whether a line may be written, and how many before it were not.
func (l *denialLog) admit(line denialLine) (leftOut int, admitted bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := time.Now(); now.Sub(l.began) >= denialWindow {
		l.began = now
		clear(l.written)
		clear(l.linesOf)
	}
	if l.written[line] || l.linesOf[line.culprit] >= maxLinesEach || len(l.written) >= maxDenialLines {
		l.leftOut++
		return 0, false
	}
	l.written[line] = true
	l.linesOf[line.culprit]++
	leftOut, l.leftOut = l.leftOut, 0
	return leftOut, true
}

// LogDenial logs the Denial in an error, if it has one. Whoever turns an error into
// an answer calls it. Authorize cannot: its verdict may yet give way to a barrier,
// or to another permission that will do.
func LogDenial(err error) {
	d, denied := errors.AsType[*Denial](err)
	if !denied {
		return
	}
	line := denialLine{culprit{d.User, d.host}, d.Operation.String(), d.Resource.Type.String(), fmt.Sprintf("%.260s", d.realName)}
	if leftOut, admitted := d.log.admit(line); admitted {
		d.log.log.Warn("denied a request", zap.String("user", line.user), zap.Stringer("host", line.host),
			zap.String("operation", line.operation), zap.String("resource", line.kind), zap.String("name", line.name), zap.Int("left_out", leftOut))
	}
}

// logFailedLogin names only a user who exists, since people type passwords as names.
func (c *Client) logFailedLogin(name string, cause error) {
	if c.index.User(name) == nil {
		name = ""
	}
	if leftOut, admitted := c.denials.admit(denialLine{culprit: culprit{host: c.session.host}, name: name}); admitted {
		c.denials.log.Warn("refused a log-in", zap.String("user", name), zap.Stringer("host", c.session.host), zap.Error(cause), zap.Int("left_out", leftOut))
	}
}
