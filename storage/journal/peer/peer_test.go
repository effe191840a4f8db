package peer

import (
	"bufio"
	"bytes"
	"errors"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"varve/storage/cluster"
	"varve/storage/objstore"
	"varve/storage/objstore/memory"
	"varve/test/memnet"
)

// meeting is a caller and a host of one cluster, with their keys published.
type meeting struct {
	*testing.T
	bucket       *objstore.Store
	network      *memnet.Network
	caller, host *Endpoint
	out, in      *Link
}

func meet(t *testing.T, scenario func(*meeting)) {
	synctest.Test(t, func(t *testing.T) {
		m := &meeting{T: t, bucket: objstore.New(memory.New(), objstore.Options{}), network: memnet.New()}
		m.caller, m.host = m.member(cluster.ID{1}), m.member(cluster.ID{1})
		scenario(m)
	})
}

func (m *meeting) must(errs ...error) {
	m.Helper()
	if err := errors.Join(errs...); err != nil {
		m.Fatal(err)
	}
}

func (m *meeting) member(id cluster.ID) *Endpoint {
	e, err := NewEndpoint(id, m.bucket)
	m.must(err)
	m.must(e.Publish(m.Context()))
	return e
}

func (m *meeting) connect(want NodeID) (dialErr, acceptErr error) {
	listener := m.network.Listen("host")
	out, err := m.network.Dialer("caller")(m.Context(), "host")
	m.must(err)
	in, err := listener.Accept()
	m.must(err)
	var accepting sync.WaitGroup
	accepting.Go(func() { m.in, acceptErr = m.host.Accept(m.Context(), in) })
	m.out, dialErr = m.caller.Dial(m.Context(), out, want)
	accepting.Wait()
	for _, link := range []*Link{m.in, m.out} {
		if link != nil {
			m.Cleanup(link.Close)
		}
	}
	return dialErr, acceptErr
}

func TestMessagesArriveInOrderEvenIfTheLinkIsThenClosed(t *testing.T) {
	meet(t, func(m *meeting) {
		m.must(m.connect(m.host.ID))
		if m.in.Node != m.caller.ID {
			m.Errorf("the caller is known as %s, want %s", m.in.Node, m.caller.ID)
		}
		bodies := []string{"first", "", strings.Repeat("x", 100<<10)}
		for _, body := range bodies {
			m.out.Send(1, []byte(body))
		}
		m.out.Close()
		for i, want := range bodies {
			if kind, body, err := m.in.Receive(); err != nil || kind != 1 || string(body) != want {
				m.Fatalf("message %d: kind %d, %d bytes, %v", i, kind, len(body), err)
			}
		}
	})
}

func TestACallerWithoutAKeyInTheBucketIsRefused(t *testing.T) {
	meet(t, func(m *meeting) {
		m.must(m.caller.Withdraw(m.Context()))
		if _, err := m.connect(m.host.ID); !errors.Is(err, ErrStranger) {
			m.Errorf("with no key: got %v", err)
		}
		another := objstore.NewBody(keyFormat.Seal(nil, &m.host.key))
		m.must(m.bucket.Put(m.Context(), Folder+m.caller.ID.String(), another))
		if _, err := m.connect(m.host.ID); !errors.Is(err, ErrStranger) {
			m.Errorf("with another's key: got %v", err)
		}
	})
}

func TestAMemberOfAnotherClusterIsRefused(t *testing.T) {
	meet(t, func(m *meeting) {
		m.caller = m.member(cluster.ID{2})
		if dialErr, acceptErr := m.connect(m.host.ID); dialErr == nil || acceptErr == nil {
			m.Errorf("got %v and %v, want both ends to fail", dialErr, acceptErr)
		}
	})
}

func TestOnlyTheWantedNodeMayAnswer(t *testing.T) {
	meet(t, func(m *meeting) {
		if err, _ := m.connect(NodeID{9}); err == nil {
			m.Error("linked to another process")
		}
	})
}

func TestAnIdleLinkLivesAndASilentOneDies(t *testing.T) {
	meet(t, func(m *meeting) {
		m.must(m.connect(m.host.ID))
		time.AfterFunc(10*Silence, func() { m.out.Send(1, nil) })
		_, _, err := m.in.Receive()
		m.must(err)
		m.network.Cut("caller", "host")
		if _, _, err := m.in.Receive(); !errors.Is(err, os.ErrDeadlineExceeded) {
			m.Errorf("got %v, want a timeout", err)
		}
	})
}

func TestALinkBreaksRatherThanQueueWithoutEnd(t *testing.T) {
	meet(t, func(m *meeting) {
		m.must(m.connect(m.host.ID))
		body := make([]byte, 4<<20)
		for range maxQueued/len(body) + 2 {
			m.out.Send(1, body)
			synctest.Wait()
		}
		select {
		case <-m.out.written:
		default:
			m.Error("the link is still up")
		}
	})
}

func FuzzReadMessage(f *testing.F) {
	f.Add([]byte("\x01\x00\x00\x00\x04body"))
	f.Add([]byte("\x01\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, b []byte) {
		kind, body, err := readMessage(bytes.NewReader(b))
		if len(body) > MaxMessageSize {
			t.Fatalf("allocated %d bytes", len(body))
		}
		if err != nil {
			return
		}
		var again bytes.Buffer
		out := bufio.NewWriter(&again)
		writeMessage(out, message{kind, body})
		if out.Flush() != nil || !bytes.HasPrefix(b, again.Bytes()) {
			t.Fatalf("%q was written back as %q", b, again.Bytes())
		}
	})
}

func FuzzParseKey(f *testing.F) {
	f.Add(Folder + NodeID{0xab}.String())
	f.Add(Folder + strings.ToUpper(NodeID{0xab}.String()))
	f.Fuzz(func(t *testing.T, key string) {
		if node, ours := ParseKey(key); ours && key != Folder+node.String() {
			t.Fatalf("%q was taken for the key of %s", key, node)
		}
	})
}
