package journal

import (
	"fmt"
	"strconv"
	"strings"

	"varve/storage/cluster"
	"varve/storage/codec"
	"varve/storage/journal/peer"
)

// Position is the number of a journal entry. The first is 1.
type Position uint64

// Term counts claims. One frontend is the sequencer of each term.
type Term uint64

// Incarnation names one registration of a frontend. None is ever reused.
type Incarnation uint64

// Folders of numbered objects. Entries and floors live in the journal's store,
// checkpoints in the bucket.
const (
	entryFolder      = "journal/"
	floorFolder      = "floor/"
	checkpointFolder = "checkpoints/"
)

// EntryKey is the key of an entry in the journal's store.
func EntryKey(p Position) string { return numberedKey(entryFolder, p) }

func numberedKey(folder string, p Position) string { return fmt.Sprintf("%s%020d", folder, p) }

// parseNumberedKey refuses keys that numberedKey would not write.
func parseNumberedKey(folder, key string) (Position, bool) {
	n, err := strconv.ParseUint(strings.TrimPrefix(key, folder), 10, 64)
	return Position(n), err == nil && key == numberedKey(folder, Position(n))
}

const (
	// MaxCommandSize bounds a command's payload and inline bytes together, so
	// that any one command fits an entry in any store.
	MaxCommandSize = 960 << 10
	maxEntrySize   = 2 << 20

	// Upper bounds on what framing adds to an entry and to each command.
	entryOverhead   = 1 << 10
	commandOverhead = 40
)

var entryFormat = codec.Format{Magic: "VRVJ", Version: 1}

// entry is one journal object. Its layout is in docs/formats.md.
type entry struct {
	Cluster  cluster.ID
	Position Position
	Term     Term
	Time     int64    // Unix milliseconds
	Token    [16]byte // tells its writer, after a lost reply, that the entry is its own
	Previous hash     // of the entry before
	Results  uint32   // running hash of the results of all entries before
	// Claimant is set in the first entry of a term, which holds no commands
	// because it is never deleted.
	Claimant contact
	Commands []command
	// Inline is the commands' inline bytes, in order. It comes last so that its
	// place in the object follows from its length.
	Inline []byte
}

func (e *entry) Code(c *codec.Codec) {
	e.Cluster.Code(c)
	codec.Uint(c, &e.Position)
	codec.Uint(c, &e.Term)
	codec.Int(c, &e.Time)
	codec.Fixed(c, e.Token[:])
	codec.Fixed(c, e.Previous[:])
	codec.Uint(c, &e.Results)
	e.Claimant.Code(c)
	codec.List(c, &e.Commands)
	codec.Bytes(c, &e.Inline)

	var inline uint64
	for i := range e.Commands {
		inline += uint64(e.Commands[i].InlineSize)
	}
	if inline != uint64(len(e.Inline)) {
		c.Fail("commands name %d inline bytes of %d", inline, len(e.Inline))
	}
}

func (e *entry) isClaim() bool { return e.Claimant.Node != peer.NodeID{} }

// sealed is an entry beside its stored bytes.
type sealed struct {
	entry
	object []byte
}

func (e *entry) seal() *sealed {
	size := entryOverhead + len(e.Inline)
	for i := range e.Commands {
		size += commandOverhead + len(e.Commands[i].Payload)
	}
	return &sealed{*e, entryFormat.Seal(make([]byte, 0, size), e)}
}

func openEntry(object []byte) (*sealed, error) {
	s := &sealed{object: object}
	return s, entryFormat.Open(object, &s.entry)
}

// hash is the first half of a SHA-256.
type hash [16]byte

// contact is how to reach a frontend.
type contact struct {
	Node    peer.NodeID
	Address string
}

func (n *contact) Code(c *codec.Codec) {
	n.Node.Code(c)
	codec.String(c, &n.Address)
}

// commandKind separates the journal's own commands from the machine's.
type commandKind uint8

const (
	forMachine   commandKind = iota
	joinCommand              // payload: the member to register
	leaveCommand             // retires Proposer
	raiseCommand             // Counter is the new version of the rules
	idleCommand              // does nothing but take a position
)

type command struct {
	Kind     commandKind
	Proposer Incarnation
	Counter  uint64
	// Term, if not zero, is the only term in which the command may take effect.
	Term       Term
	Payload    []byte
	InlineSize uint32
}

func (m *command) Code(c *codec.Codec) {
	codec.Uint(c, &m.Kind)
	codec.Uint(c, &m.Proposer)
	codec.Uint(c, &m.Counter)
	codec.Uint(c, &m.Term)
	codec.Bytes(c, &m.Payload)
	codec.Uint(c, &m.InlineSize)
}

// parcel is a command on its way to the sequencer, with its inline bytes.
type parcel struct {
	command
	Inline []byte
}

func (p *parcel) Code(c *codec.Codec) {
	p.command.Code(c)
	codec.Bytes(c, &p.Inline)
	if int(p.InlineSize) != len(p.Inline) || len(p.Payload)+len(p.Inline) > MaxCommandSize {
		c.Fail("command has a wrong size")
	}
}

func (p *parcel) size() int { return commandOverhead + len(p.Payload) + len(p.Inline) }
