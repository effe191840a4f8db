package main

import (
	"bufio"
	"bytes"
	"embed"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"varve/cmd/varve/workload"
	"varve/test/rig"
)

// Each of these programs takes a file of payloads and their size, and then floods
// once for each line of its input:
//
//	BROKER TOPIC RECORDS MILLISECONDS [SETTING=VALUE...]
//
// It sends payload 0 and waits, and then times payloads 0, 1, 2... up to the last
// acknowledgement. It answers "RECORDS NANOSECONDS", or exits.
//
//go:embed clients/Flood.java clients/flood.py
var programs embed.FS

// library is a Kafka client, with the settings that suit it to throughput.
type library struct{ tool, program, tuning string }

var (
	java       = &library{"kafka", "Flood.java", "batch.size=1000000 linger.ms=20 max.request.size=16777216 buffer.memory=134217728 send.buffer.bytes=-1"}
	librdkafka = &library{"python-clients", "flood.py", "linger.ms=20 sticky.partitioning.linger.ms=40 queue.buffering.max.messages=131072"}
	franzGo    = &library{}

	franzGoTuning = []kgo.Opt{kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(20 * time.Millisecond), kgo.MaxBufferedRecords(131072)}
)

// driver runs a library's floods. One process serves them all, so a JVM stays warm.
type driver struct {
	*session
	library    *library
	cmd        *exec.Cmd
	orders     io.WriteCloser
	answers    *bufio.Reader
	complaints bytes.Buffer
	warm       bool
}

func (s *session) drive(l *library) (*driver, error) {
	d := &driver{session: s, library: l}
	if l == franzGo {
		return d, nil
	}
	tool, err := rig.Tool(l.tool)
	if err != nil {
		return nil, err
	}
	source, err := programs.ReadFile("clients/" + l.program)
	if err != nil {
		return nil, err
	}
	program, payloads := filepath.Join(s.rig.Dir, l.program), filepath.Join(s.rig.Dir, "payloads")
	for path, content := range map[string][]byte{program: source, payloads: s.payloads.Bytes} {
		if err := os.WriteFile(path, content, 0o644); err != nil {
			return nil, err
		}
	}
	d.cmd = exec.CommandContext(s.ctx, tool, program, payloads, fmt.Sprint(recordSize))
	d.cmd.Env, d.cmd.Stderr = []string{"PATH=" + os.Getenv("PATH"), kafkaJVM}, &d.complaints
	if d.orders, err = d.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	answers, err := d.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	d.answers = bufio.NewReader(answers)
	return d, d.cmd.Start()
}

// flood leaves the choice of partitions to the library.
func (d *driver) flood(y *system, f workload.Flood, tuned bool) (workload.Transfer, error) {
	if d.library == franzGo {
		if f.Producers, f.Stock = 1, true; tuned {
			f.Options = franzGoTuning
		}
		return y.topic.Flood(d.ctx, f)
	}
	if d.library == java && !d.warm { // the first flood is a warm-up, and a JVM needs a longer one
		f.Length, d.warm = max(f.Length, d.scaled(4*time.Second)), true
	}
	order := fmt.Sprintf("%s %s %d %d", y.KafkaAddr, y.topic.Name, f.Records, f.Length.Milliseconds())
	if tuned {
		order += " " + d.library.tuning
	}
	var records, nanoseconds int64
	_, err := fmt.Fprintln(d.orders, order)
	if err == nil {
		_, err = fmt.Fscanln(d.answers, &records, &nanoseconds)
	}
	if err != nil {
		d.close()
		return workload.Transfer{}, fmt.Errorf("%s: %w\n%s", d.library.program, err, &d.complaints)
	}
	y.topic.Sent.Unplaced = true
	for i := range records + 1 {
		y.topic.Sent.Add(&kgo.Record{Value: d.payloads.At(int(max(0, i-1)))})
	}
	return y.topic.Transfer(records, time.Duration(nanoseconds)), nil
}

func (d *driver) close() {
	if d.cmd != nil {
		_, _ = d.cmd.Process.Kill(), d.cmd.Wait() // it has nothing more to say
	}
}
