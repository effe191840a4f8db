package peer

import (
	"bufio"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"sync"
	"time"
)

const (
	// Silence is how long a link may carry nothing before it counts as dead.
	Silence      = 1200 * time.Millisecond
	pingInterval = Silence / 4

	// MaxMessageSize bounds one message.
	MaxMessageSize = 32 << 20
	// maxQueued bounds what waits for a slow peer. Past it the link breaks,
	// which is safe: whatever matters is resent or read from the store.
	maxQueued = 64 << 20

	frameHeaderSize = 5
	ping            = Kind(0)
)

// Kind says what a message is. Zero is the link's own ping.
type Kind uint8

// Link is an ordered, authenticated stream of messages between two frontends:
//
//	kind (u8) | size of body (u32, big-endian) | body
//
// Its owner must call Close.
type Link struct {
	Node NodeID

	conn    *tls.Conn
	in      *bufio.Reader
	wake    chan struct{}
	written chan struct{} // closed when the writer has stopped

	mu      sync.Mutex // guards the rest
	queue   []message
	queued  int
	closing bool
}

type message struct {
	kind Kind
	body []byte
}

func newLink(node NodeID, conn *tls.Conn) *Link {
	l := &Link{
		Node: node, conn: conn, in: bufio.NewReaderSize(patientReader{conn}, 32<<10),
		wake: make(chan struct{}, 1), written: make(chan struct{}),
	}
	go l.write()
	return l
}

// Send queues a message and never blocks. The body must not change afterwards.
func (l *Link) Send(kind Kind, body []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closing {
		return
	}
	if l.queued += frameHeaderSize + len(body); l.queued > maxQueued {
		l.closing = true
		l.Break()
	} else {
		l.queue = append(l.queue, message{kind, body})
	}
	l.wakeWriter()
}

// Receive waits for the next message, and fails if the peer falls silent.
func (l *Link) Receive() (Kind, []byte, error) {
	for {
		kind, body, err := readMessage(l.in)
		if err != nil || kind != ping {
			return kind, body, err
		}
	}
}

// Break cuts the link at once, which makes Receive fail.
func (l *Link) Break() { _ = l.conn.NetConn().Close() }

// Close sends what is queued, if the peer takes it promptly, and cuts the link.
func (l *Link) Close() {
	l.mu.Lock()
	l.closing = true
	l.mu.Unlock()
	l.wakeWriter()
	impatient := time.AfterFunc(pingInterval, l.Break)
	defer impatient.Stop()
	<-l.written
}

func (l *Link) wakeWriter() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *Link) write() {
	defer close(l.written)
	defer l.Break()
	out := bufio.NewWriterSize(l.conn, 32<<10)
	pings := time.NewTicker(pingInterval)
	defer pings.Stop()
	for {
		select {
		case <-l.wake:
		case <-pings.C:
			writeMessage(out, message{kind: ping})
		}
		l.mu.Lock()
		queue, closing := l.queue, l.closing
		l.queue, l.queued = nil, 0
		l.mu.Unlock()
		for _, m := range queue {
			writeMessage(out, m)
		}
		if out.Flush() != nil || closing {
			return
		}
	}
}

// writeMessage leaves errors to the next Flush.
func writeMessage(out *bufio.Writer, m message) {
	_, _ = out.Write(binary.BigEndian.AppendUint32(append(out.AvailableBuffer(), byte(m.kind)), uint32(len(m.body))))
	_, _ = out.Write(m.body)
}

func readMessage(in io.Reader) (Kind, []byte, error) {
	var header [frameHeaderSize]byte
	if _, err := io.ReadFull(in, header[:]); err != nil {
		return 0, nil, err
	}
	size := binary.BigEndian.Uint32(header[1:])
	if size > MaxMessageSize {
		return 0, nil, fmt.Errorf("peer message of %d bytes is over the limit of %d", size, MaxMessageSize)
	}
	body := make([]byte, size)
	_, err := io.ReadFull(in, body)
	return Kind(header[0]), body, err
}

// patientReader measures silence from the last byte, not the last message, so
// that a large message on a slow network is not taken for a dead peer.
type patientReader struct{ conn *tls.Conn }

func (r patientReader) Read(b []byte) (int, error) {
	if err := r.conn.SetReadDeadline(time.Now().Add(Silence)); err != nil {
		return 0, err
	}
	return r.conn.Read(b)
}
