package kafkawire

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Between flushes a Writer keeps a buffer of keptBytes. One of up to sparedBytes
// goes to spares, so that idle connections do not each have their own.
const (
	keptBytes   = 1 << 10
	sparedBytes = 256 << 10
)

var spares sync.Pool // of *Writer

// Writer gathers response frames and sends them with one write. The zero value is ready.
type Writer struct {
	encoded []byte
	splices []splice
	spliced int // bytes in splices

	vector, unsent net.Buffers // fields, so that Flush allocates nothing
}

// splice is record bytes that belong before encoded[at].
type splice struct {
	at      int
	records []byte
}

// Len returns the number of bytes waiting for Flush.
func (w *Writer) Len() int { return len(w.encoded) + w.spliced }

// Append adds a response.
func (w *Writer) Append(correlationID int32, resp kmsg.Response) error {
	at, before := w.begin(correlationID, resp)
	encoded := resp.AppendTo(w.encoded)
	if encoded == nil {
		w.encoded = w.encoded[:at]
		return fmt.Errorf("encoding a %s response: a field is too long", kmsg.NameForKey(resp.Key()))
	}
	w.encoded = encoded
	w.end(at, before)
	return nil
}

// AppendFetch adds a Fetch response of v4 or later without copying its records,
// which kmsg would. In place of RecordBatches it sends records(i) for the i-th
// partition, counting through all topics; those bytes must stay unchanged until
// Flush returns. Tagged fields are left out.
func (w *Writer) AppendFetch(correlationID int32, resp *kmsg.FetchResponse, records func(i int) [][]byte) {
	at, before := w.begin(correlationID, resp)
	flexible := resp.IsFlexible()
	w.int32(resp.ThrottleMillis)
	if resp.Version >= 7 {
		w.int16(resp.ErrorCode)
		w.int32(resp.SessionID)
	}
	w.length(len(resp.Topics), flexible)
	i := 0
	for _, t := range resp.Topics {
		switch {
		case resp.Version >= 13:
			w.encoded = kbin.AppendUuid(w.encoded, t.TopicID)
		case flexible:
			w.encoded = kbin.AppendCompactString(w.encoded, t.Topic)
		default:
			w.encoded = kbin.AppendString(w.encoded, t.Topic)
		}
		w.length(len(t.Partitions), flexible)
		for p := range t.Partitions {
			w.fetchPartition(&t.Partitions[p], records(i), resp.Version, flexible)
			i++
		}
		w.noTags(flexible)
	}
	w.noTags(flexible)
	w.end(at, before)
}

func (w *Writer) fetchPartition(p *kmsg.FetchResponseTopicPartition, records [][]byte, version int16, flexible bool) {
	w.int32(p.Partition)
	w.int16(p.ErrorCode)
	w.int64(p.HighWatermark)
	w.int64(p.LastStableOffset)
	if version >= 5 {
		w.int64(p.LogStartOffset)
	}
	if p.AbortedTransactions == nil {
		w.length(-1, flexible)
	} else {
		w.length(len(p.AbortedTransactions), flexible)
	}
	for _, aborted := range p.AbortedTransactions {
		w.int64(aborted.ProducerID)
		w.int64(aborted.FirstOffset)
		w.noTags(flexible)
	}
	if version >= 11 {
		w.int32(p.PreferredReadReplica)
	}
	size := 0
	for _, run := range records {
		size += len(run)
	}
	w.length(size, flexible) // Never null, which librdkafka cannot parse.
	for _, run := range records {
		w.splices = append(w.splices, splice{at: len(w.encoded), records: run})
	}
	w.spliced += size
	w.noTags(flexible)
}

// Flush sends what was appended, as one vectored write if conn is a TCP
// connection or has a WriteVector method.
func (w *Writer) Flush(conn io.Writer) (err error) {
	from := 0
	for _, s := range w.splices {
		w.gather(w.encoded[from:s.at])
		w.gather(s.records)
		from = s.at
	}
	w.gather(w.encoded[from:])
	if vectored, ok := conn.(interface{ WriteVector(parts [][]byte) error }); ok {
		err = vectored.WriteVector(w.vector)
	} else {
		w.unsent = w.vector
		_, err = w.unsent.WriteTo(conn)
	}

	clear(w.vector)
	clear(w.splices)
	*w = Writer{encoded: w.encoded[:0], splices: w.splices[:0], vector: w.vector[:0]}
	if size := cap(w.encoded); size > keptBytes {
		if size <= sparedBytes {
			spares.Put(new(*w))
		}
		*w = Writer{}
	}
	return err
}

func (w *Writer) gather(b []byte) {
	if len(b) > 0 {
		w.vector = append(w.vector, b)
	}
}

// begin starts a frame and returns what end needs to fill in its size.
func (w *Writer) begin(correlationID int32, resp kmsg.Response) (at, before int) {
	if w.encoded == nil {
		if spare, ok := spares.Get().(*Writer); ok {
			*w = *spare
		}
	}
	at, before = len(w.encoded), w.Len()
	w.int32(0)
	w.int32(correlationID)
	// A client must parse this header before it knows the broker's versions.
	w.noTags(resp.IsFlexible() && kmsg.Key(resp.Key()) != kmsg.ApiVersions)
	return at, before
}

func (w *Writer) end(at, before int) {
	binary.BigEndian.PutUint32(w.encoded[at:], uint32(w.Len()-before-sizeBytes))
}

func (w *Writer) int16(v int16) { w.encoded = kbin.AppendInt16(w.encoded, v) }
func (w *Writer) int32(v int32) { w.encoded = kbin.AppendInt32(w.encoded, v) }
func (w *Writer) int64(v int64) { w.encoded = kbin.AppendInt64(w.encoded, v) }

// length writes the length of bytes or an array; -1 is null.
func (w *Writer) length(n int, flexible bool) {
	if flexible {
		w.encoded = kbin.AppendUvarint(w.encoded, uint32(n+1))
	} else {
		w.int32(int32(n))
	}
}

func (w *Writer) noTags(flexible bool) {
	if flexible {
		w.encoded = append(w.encoded, 0)
	}
}
