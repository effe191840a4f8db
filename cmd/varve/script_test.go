package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/twmb/franz-go/pkg/kgo"

	"varve/test/certs"
)

// scriptPatience bounds every wait in a script. Only a broken program uses it up.
const scriptPatience = time.Minute

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"varve": main}) }

// TestScripts runs the command line against a frontend of each script's own.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script", RequireExplicitExec: true, Deadline: time.Now().Add(5 * scriptPatience),
		Setup: func(env *testscript.Env) error {
			for _, listener := range []string{"KAFKA", "NATIVE", "HTTP", "PEER"} {
				env.Setenv("VARVE_"+listener+"_LISTEN", "127.0.0.1:0")
			}
			// Until serve, brokers is a port that accepts and never answers.
			silent, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				return err
			}
			env.Defer(func() { _ = silent.Close() })
			env.Setenv("VARVE_BROKERS", silent.Addr().String())
			env.Values[stageKey{}] = &stage{producers: map[string]*kgo.Client{}}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"serve": step((*stage).serve), "halt": step((*stage).halt), "txn": step((*stage).txn), "join": step((*stage).join),
			"bytes": step((*stage).bytes), "until": step((*stage).until), "certs": step((*stage).certs),
		},
	})
}

type stageKey struct{}

// stage is what a script has started.
type stage struct {
	*testscript.TestScript
	frontend  *exec.Cmd
	producers map[string]*kgo.Client
}

func step(do func(*stage, []string) error) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		s := ts.Value(stageKey{}).(*stage)
		if s.TestScript = ts; negated {
			ts.Fatalf("this command cannot be negated")
		}
		ts.Check(do(s, args))
	}
}

// serve [FLAG...] starts a frontend on the default bucket, and points VARVE_BROKERS at it.
func (s *stage) serve(flags []string) error {
	cmd := exec.Command("varve", append([]string{"serve"}, flags...)...)
	cmd.Dir = s.MkAbs(".")
	for _, listener := range []string{"KAFKA", "NATIVE", "HTTP", "PEER"} {
		name := "VARVE_" + listener + "_LISTEN"
		cmd.Env = append(cmd.Env, name+"="+s.Getenv(name))
	}
	logs, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	s.frontend = cmd
	s.Defer(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	for lines := bufio.NewScanner(logs); lines.Scan(); {
		var entry struct{ Msg, Kafka string }
		if s.Logf("%s", lines.Bytes()); json.Unmarshal(lines.Bytes(), &entry) == nil && entry.Msg == "serving" {
			s.Setenv("VARVE_BROKERS", entry.Kafka)
			go func() { _, _ = io.Copy(io.Discard, logs) }()
			return nil
		}
	}
	return errors.New("the frontend ended before it served")
}

// certs writes ca.crt, and server and ann as .crt and .key.
func (s *stage) certs([]string) (err error) {
	ca := certs.New(s)
	for name, pair := range map[string]certs.Pair{"ca": ca.Pair, "server": ca.Server(), "ann": ca.Client("ann")} {
		err = errors.Join(err, os.Rename(pair.CertFile, s.MkAbs(name+".crt")), os.Rename(pair.KeyFile, s.MkAbs(name+".key")))
	}
	return err
}

func (s *stage) TempDir() string   { return s.MkAbs(".") }
func (s *stage) Fatal(args ...any) { s.Fatalf("%s", fmt.Sprint(args...)) }

// halt stops the frontend.
func (s *stage) halt([]string) error {
	return errors.Join(s.frontend.Process.Signal(syscall.SIGTERM), s.frontend.Wait())
}

func (s *stage) client(opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(s.Getenv("VARVE_BROKERS")))...)
	s.Check(err)
	s.Defer(client.Close)
	return client
}

// txn ID (write TOPIC VALUE... | commit | abort) drives a transactional producer.
func (s *stage) txn(args []string) error {
	ctx, cancel := context.WithTimeout(context.Background(), scriptPatience)
	defer cancel()
	id, verb := args[0], args[1]
	if s.producers[id] == nil {
		s.producers[id] = s.client(kgo.TransactionalID(id), kgo.ProducerLinger(0))
		s.Check(s.producers[id].BeginTransaction())
	}
	producer := s.producers[id]
	if verb != "write" {
		return errors.Join(producer.EndTransaction(ctx, verb == "commit"), producer.BeginTransaction())
	}
	for _, value := range args[3:] {
		s.Check(producer.ProduceSync(ctx, &kgo.Record{Topic: args[2], Value: []byte(value)}).FirstErr())
	}
	return nil
}

// join GROUP TOPIC CLIENT-ID adds a member of the newer protocol, which commits nothing. The id may have Go's escapes.
func (s *stage) join(args []string) error {
	id, err := strconv.Unquote(`"` + args[2] + `"`)
	if err == nil {
		s.client(kgo.ConsumerGroup(args[0]), kgo.ConsumeTopics(args[1]), kgo.ClientID(id), kgo.DisableAutoCommit(), kgo.ServerSideBalancer())
	}
	return err
}

// bytes FILE (TEXT | COUNT*TEXT)... writes a file from pieces with Go's escapes.
func (s *stage) bytes(args []string) error {
	var content strings.Builder
	for _, piece := range args[1:] {
		count := 1
		if prefix, rest, repeats := strings.Cut(piece, "*"); repeats {
			count, _ = strconv.Atoi(prefix)
			piece = rest
		}
		text, err := strconv.Unquote(`"` + piece + `"`)
		if err != nil {
			return err
		}
		content.WriteString(strings.Repeat(text, count))
	}
	return os.WriteFile(s.MkAbs(args[0]), []byte(content.String()), 0o600)
}

// until [!]TEXT COMMAND... repeats a command until it succeeds and its output has, or lacks, the text.
func (s *stage) until(args []string) error {
	text, unwanted := strings.CutPrefix(args[0], "!")
	for deadline := time.Now().Add(scriptPatience); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if s.Exec(args[1], args[2:]...) == nil && strings.Contains(s.ReadFile("stdout"), text) != unwanted {
			return nil
		}
	}
	return fmt.Errorf("%q did not come true in %v", args[0], scriptPatience)
}
