package journal

import (
	"varve/storage/codec"
	"varve/storage/journal/peer"
)

// The messages on a link between a follower and the sequencer.
const (
	welcomeMessage  peer.Kind = iota + 1 // to a follower, first: a proof of no barrier, for its position
	entryMessage                         // to a follower: an entry's object
	proofMessage                         // to a follower: a proof
	handoverMessage                      // to a follower, last: claim now
	proposeMessage                       // to the sequencer: a parcel
	barrierMessage                       // to the sequencer: a number, the barrier's id
	loadMessage                          // a number: to the sequencer own connections, from it the mean
	callMessage                          // either way: a call
	replyMessage                         // either way: a call, answered
)

// proof says that the journal ended at Position at some moment after the
// barriers up to Barrier were asked.
type proof struct {
	Barrier  uint64
	Position Position
}

func (p *proof) Code(c *codec.Codec) {
	codec.Uint(c, &p.Barrier)
	codec.Uint(c, &p.Position)
}

type number uint64

func (n *number) Code(c *codec.Codec) { codec.Uint(c, n) }

func encodeNumber(n uint64) []byte { return codec.Append(nil, (*number)(&n)) }

// call is a request to a service or the reply to one.
type call struct {
	ID      uint64
	Service Service
	Body    []byte
	Failure string
}

func (m *call) Code(c *codec.Codec) {
	codec.Uint(c, &m.ID)
	codec.String(c, &m.Service)
	codec.Bytes(c, &m.Body)
	codec.String(c, &m.Failure)
}
