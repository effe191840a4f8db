package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"
)

const produceHelp = `Write records from standard input to a topic.

By default each line is one value. A line ends with LF or CRLF, neither of which
is kept, and the last needs no ending. To keep carriage returns, use -f '%v\n'.

-f json reads what 'varve consume -f json' writes, and keeps keys, headers,
timestamps and partitions. Without TOPIC, each record goes to its own topic.

` + templateHelp + `

It stops at the first record that fails, and exits with status 0 only once every
record is acknowledged.`

// production is the flags of `produce`.
type production struct {
	format, receipt, key string
	headers              []string
	partition            int32
	tombstones           bool
	repartition, create  bool
	compression, acks    *string
	timeout              *time.Duration
	connection           *connection
}

func newProduceCommand() *cobra.Command {
	cmd := page{"produce [TOPIC]", produceHelp, `echo hello | varve produce greetings
varve produce orders -k customer-7 -H source=import < orders.ndjson
varve produce users -f '%k %v\n' -o 'offset %o\n'
varve produce images -f '%v' < photo.jpg
varve consume orders -o :end -f json | varve produce orders-copy -f json --repartition`}.command(cobra.MaximumNArgs(1))
	var p production
	f := cmd.Flags()
	f.StringVarP(&p.format, "format", "f", linesFormat, "input `format`: lines, json or a template")
	f.StringVarP(&p.key, "key", "k", "", "`key` of records that the input gives none")
	f.StringArrayVarP(&p.headers, "header", "H", nil, "a header for every record, as `name=value` or name:value; may repeat")
	f.Int32VarP(&p.partition, "partition", "p", anyPartition, "`number` of the partition; -1 goes by the input, or else by key")
	f.BoolVarP(&p.tombstones, "tombstone", "Z", false, "write empty values as tombstones")
	f.StringVarP(&p.receipt, "output-format", "o", "", "print each acknowledged record in this `format`: json or a template")
	repartitionFlag(cmd, &p.repartition)
	p.compression = compressionFlag(cmd)
	p.acks = choice(cmd, "acks", "", "`acknowledgement` to wait for, of which only 0 is not durable", "all", "-1", "1", "0")
	p.timeout = parsedFlag(cmd, "delivery-timeout", "", defaultDeliveryTimeout.String(), "give up on a record after this `duration`", durationWithin(time.Second, 24*time.Hour))
	f.BoolVar(&p.create, "allow-auto-topic-creation", true, "create a missing topic, if the cluster allows it")
	p.connection = connectionFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("partition", "repartition")
	suggest(cmd, "format", linesFormat, jsonFormat)
	cmd.ValidArgsFunction = p.connection.topics()
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return orInterrupted(cmd.Context(), p.run(cmd, cmp.Or(args...)))
	}
	return cmd
}

func repartitionFlag(cmd *cobra.Command, value *bool) {
	cmd.Flags().BoolVar(value, "repartition", false, "choose partitions by key, rather than keep those that the records had")
}

func compressionFlag(cmd *cobra.Command) *string {
	return choice(cmd, "compression", "z", "`codec` of batches", "snappy", "none", "gzip", "lz4", "zstd")
}

func compression(codec string) kgo.Opt {
	return kgo.ProducerBatchCompression(map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}[codec])
}

func (p *production) options() []kgo.Opt {
	opts := []kgo.Opt{compression(*p.compression), kgo.RecordDeliveryTimeout(*p.timeout)}
	switch *p.acks {
	case "0":
		return append(opts, kgo.RequiredAcks(kgo.NoAck()), kgo.DisableIdempotentWrite())
	case "1":
		return append(opts, kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite())
	}
	return opts
}

// source reads whole records: the input, with what the flags add.
func (p *production) source(cmd *cobra.Command, in io.Reader, topic string) (recordSource, error) {
	if p.partition < anyPartition {
		return nil, fmt.Errorf("--partition is %d; want 0 or more", p.partition)
	}
	if topic == "" && p.format == linesFormat {
		return nil, errors.New("name the topic to write to; usage: " + cmd.UseLine())
	}
	var key []byte
	if cmd.Flags().Changed("key") {
		key = []byte(p.key)
	}
	var headers []kgo.RecordHeader
	for _, pair := range p.headers {
		name, value, err := cutPair("header", pair)
		if err != nil {
			return nil, err
		}
		headers = append(headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
	}
	read, err := newSource(in, p.format)
	return func(r *kgo.Record) error {
		r.Topic, r.Partition = topic, p.partition
		if err := read(r); err != nil {
			return err
		}
		if r.Topic == "" {
			return errors.New("it has no topic; name one on the command line")
		}
		if r.Key == nil {
			r.Key = key
		}
		if p.tombstones && len(r.Value) == 0 {
			r.Value = nil
		}
		if p.repartition {
			r.Partition = anyPartition
		}
		r.Headers = append(r.Headers, headers...)
		return nil
	}, err
}

// receipts gives what prints an acknowledged record, or nil.
func (p *production) receipts(cmd *cobra.Command) (func(*kgo.Record) error, error) {
	if p.receipt == "" && IsTerminal(cmd.InOrStdin()) {
		p.receipt = `Stored in partition %p at offset %o.\n`
	} else if p.receipt == "" {
		return nil, nil
	}
	out, err := newPrinter(cmd.OutOrStdout(), p.receipt, jsonStyle{})
	return func(r *kgo.Record) error { return errors.Join(out.write(new(kgo.FetchPartition), r), out.flush()) }, err
}

func (p *production) run(cmd *cobra.Command, topic string) error {
	in := &meteredInput{Reader: cmd.InOrStdin()}
	source, err := p.source(cmd, in, topic)
	if err != nil {
		return err
	}
	receipts, err := p.receipts(cmd)
	if err != nil {
		return err
	}
	s, err := openSender(cmd.Context(), p.connection, p.create, receipts, p.options()...)
	if err != nil {
		return err
	}
	if topic != "" {
		if _, err := s.destination(topic); err != nil {
			return cmp.Or(s.finish(), err)
		}
	}
	if IsTerminal(in.Reader) {
		warn(cmd, "Reading records from the terminal; Ctrl-D ends.")
	} else if receipts == nil || !IsTerminal(cmd.OutOrStdout()) {
		in.progress = NewProgress(cmd.ErrOrStderr(), "Producing", fileSize(in.Reader), Bytes)
	}

	pumped := make(chan error, 1)
	go func() { pumped <- pump(cmd, source, s) }() // a read of the input cannot be cancelled, and ends with the process
	select {
	case err = <-pumped:
	case <-s.ctx.Done():
	case <-cmd.Context().Done():
		err = ErrInterrupted
	}
	err = cmp.Or(s.finish(), err)
	in.stopMetering()
	if err != nil {
		return fmt.Errorf("%w (%s acknowledged)", err, plural(s.acknowledged.Load(), "record"))
	}
	if receipts == nil {
		warn(cmd, "Produced %s.", plural(s.acknowledged.Load(), "record"))
	}
	return nil
}

// pump sends records until the input ends, one fails, or a signal comes.
func pump(cmd *cobra.Command, source recordSource, s *sender) error {
	var spare []kgo.Record
	for n := 1; ; n++ {
		if len(spare) == 0 {
			spare = make([]kgo.Record, 64)
		}
		r := &spare[0]
		spare = spare[1:]
		err := source(r)
		switch {
		case cmd.Context().Err() != nil:
			return ErrInterrupted // which may have cut the input short too
		case errors.Is(err, io.EOF):
			return nil
		case err == nil:
			err = s.send(r)
		}
		if err != nil {
			return fmt.Errorf("record %d of the input: %w", n, err)
		}
	}
}

// meteredInput shows how much of the input has been read.
type meteredInput struct {
	io.Reader
	mu       sync.Mutex // guards progress
	progress *Progress
}

func (m *meteredInput) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.progress.Add(int64(n))
	return n, err
}

func (m *meteredInput) stopMetering() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.progress.Close()
	m.progress = nil
}

// fileSize gives -1 for anything but a regular file.
func fileSize(stream any) int64 {
	if f, ok := stream.(*os.File); ok {
		if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
			return info.Size()
		}
	}
	return -1
}
