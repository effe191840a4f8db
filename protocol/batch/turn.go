package batch

import (
	"errors"
	"runtime"

	"varve/protocol/buffer"
)

// Turns bound the memory of decompression: usualBytes for each processor, and
// MaxDecompressedBytes once. Each channel holds the turns that are taken.
var (
	usualTurns = make(chan struct{}, runtime.GOMAXPROCS(0))
	largeTurn  = make(chan struct{}, 1)
)

// ErrGone means that a batch's Sender left before its turn.
var ErrGone = errors.New("the sender has gone")

// Sender keeps one client's large batches out of the way of others' usual ones.
// It is not safe for concurrent use.
type Sender struct {
	// Gone, if it closes, ends the wait for a large turn.
	Gone <-chan struct{}
	// Lingering, if set, is called before each wait for a large turn.
	Lingering func()
	// large is set while its last batch needed a large turn. Its next one then
	// spends no usual turn on finding that out.
	large bool
}

// inspect shows use the records of a compressed batch, within a turn.
func (s *Sender) inspect(b Batch, use func(plain []byte) error) error {
	inTurn := func(turns chan struct{}, room int) error {
		defer func() { <-turns }()
		plain, err := expand(room, b.Codec(), b[HeaderSize:])
		if err != nil {
			return err
		}
		defer buffer.Put(plain)
		s.large = len(plain) > usualBytes
		return use(plain)
	}
	if !s.large {
		usualTurns <- struct{}{}
		if err := inTurn(usualTurns, usualBytes); !errors.Is(err, errNoRoom) {
			return err
		}
		s.large = true
	}
	if err := s.takeLargeTurn(); err != nil {
		return err
	}
	return inTurn(largeTurn, MaxDecompressedBytes)
}

func (s *Sender) takeLargeTurn() error {
	if s.Lingering != nil {
		s.Lingering()
	}
	select {
	case largeTurn <- struct{}{}:
		return nil
	case <-s.Gone:
		return ErrGone
	}
}
