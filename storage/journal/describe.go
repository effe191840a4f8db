package journal

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"varve/storage/cluster"
	"varve/storage/codec"
	"varve/storage/journal/peer"
	"varve/storage/objstore"
)

// EntryFolder holds the entries, in the journal's store.
const EntryFolder = entryFolder

// ParseEntryKey gives the position that EntryKey was given.
func ParseEntryKey(key string) (Position, bool) { return parseNumberedKey(entryFolder, key) }

// errMisplaced means that an intact object is under another's key.
var errMisplaced = errors.New("misplaced")

func misplaced(id cluster.ID, p Position) error {
	return fmt.Errorf("%w: it is that of cluster %s at position %d", errMisplaced, id, p)
}

func openEntryAt(object []byte, id cluster.ID, p Position) (*sealed, error) {
	e, err := openEntry(object)
	if err == nil && (e.Cluster != id || e.Position != p) {
		err = misplaced(e.Cluster, e.Position)
	}
	return e, err
}

// CheckEntry makes sure that an object is intact, and is a cluster's entry at a position.
func CheckEntry(object []byte, id cluster.ID, p Position) error {
	_, err := openEntryAt(object, id, p)
	return err
}

// Show is given the parts of an object in turn, each as a name and a struct.
type Show = func(part string, fields any) error

var commandNames = [...]string{joinCommand: "join", leaveCommand: "leave", raiseCommand: "raise-rules", idleCommand: "idle"}

// DescribeEntry shows an entry, and then each command; decode reads those for the
// machine. It gives the inline bytes.
func DescribeEntry(object []byte, decode func(payload []byte) (name string, fields any), show Show) (inline []byte, err error) {
	e, err := openEntry(object)
	if err != nil {
		return nil, err
	}
	var claimant *contact
	if e.isClaim() {
		claimant = &e.Claimant
	}
	err = show("entry", struct {
		Cluster              cluster.ID
		Position             Position
		Term                 Term
		Time                 time.Time
		Token, Previous      hash
		Results              uint32
		Claimant             *contact
		Commands, InlineSize int
	}{e.Cluster, e.Position, e.Term, time.UnixMilli(e.Time), e.Token, e.Previous, e.Results, claimant, len(e.Commands), len(e.Inline)})
	for i := 0; i < len(e.Commands) && err == nil; i++ {
		c, name, body := &e.Commands[i], "unreadable", any(nil)
		if c.Kind == forMachine {
			name, body = decode(c.Payload)
		} else if int(c.Kind) < len(commandNames) {
			name = commandNames[c.Kind]
		}
		if joining := new(member); c.Kind == joinCommand && codec.Decode(c.Payload, joining) == nil {
			body = joining
		}
		err = show("command", struct {
			Name       string
			Proposer   Incarnation
			Counter    uint64
			Term       Term
			InlineSize uint32
			Body       any
		}{name, c.Proposer, c.Counter, c.Term, c.InlineSize, body})
	}
	return e.Inline, err
}

// DescribeFloor shows a floor.
func DescribeFloor(object []byte, show Show) error {
	var floor checkpointHeader
	if err := floorFormat.Open(object, &floor); err != nil {
		return err
	}
	return show("floor", floor)
}

// DescribeCheckpoint shows a checkpoint's header, gives its snapshot to rows, and
// shows the head that rows finds in it.
func DescribeCheckpoint(object *bufio.Reader, rows func(io.Reader) (head []byte, err error), show Show) error {
	var header checkpointHeader
	frame, err := object.Peek(len(checkpointFormat.Seal(nil, &header)))
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if err := checkpointFormat.Open(frame, &header); err != nil {
		return err
	}
	if err := show("checkpoint", header); err != nil {
		return err
	}
	return openCheckpoint(object, header, func(snapshot io.Reader) error {
		var h head
		saved, err := rows(snapshot)
		if err == nil {
			err = codec.Decode(saved, &h)
		}
		if err != nil {
			return err
		}
		return show("head", h)
	})
}

// StreamCheckpoint gives use the bytes of a checkpoint of any size.
func StreamCheckpoint(ctx context.Context, bucket *objstore.Store, key string, use func(io.Reader) error) error {
	c, err := findCheckpoint(ctx, bucket, key)
	if err != nil {
		return err
	}
	object := newRangeReader(ctx, bucket, key, c.size)
	defer object.close()
	return use(object)
}

// Member is a frontend that has joined the cluster.
type Member struct {
	Node      peer.NodeID
	Address   string
	Sequencer bool
}

// Members lists those of the state.
func (a *Audit) Members() (members []Member) {
	for _, m := range a.j.head.Members {
		members = append(members, Member{m.Node, m.Address, m.Node == a.j.head.Sequencer.Node})
	}
	return members
}

// Greet makes sure that a connection leads to a member, and closes it. The member
// turns it away afterwards, since an audit publishes no key.
func (a *Audit) Greet(ctx context.Context, conn net.Conn, m Member) error {
	link, err := a.j.endpoint.Dial(ctx, conn, m.Node)
	if err == nil {
		link.Close()
	}
	return err
}

// CheckClock gives how far this machine's clock is ahead of a store's, and an
// error if a frontend would not trust it.
func CheckClock(ctx context.Context, store *objstore.Store) (time.Duration, error) {
	clock := &Clock{store: store}
	_, err := clock.Now(ctx)
	_, skew, _ := clock.read()
	return skew, err
}
