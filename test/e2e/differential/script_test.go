//go:build e2e

package differential

import (
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// stage is what the two runs of a scenario have in common.
type stage struct {
	run      string // keeps names apart on a Kafka that outlives the test
	now      int64
	versions map[kmsg.Key]span // those that both brokers serve
	user     string            // whom each connection logs in as, if anyone
}

type span struct{ min, max int16 }

// newest stands for the highest version that both brokers serve.
const newest = -1

// script is one run of a scenario against one broker.
type script struct {
	stage
	addr, prefix string
	rand         *rand.Rand
	isKafka      bool
	// pinned keeps one connection. Otherwise each step has a new one, and so meets another frontend.
	pinned bool
	// verdictsOnly compares only what authorisation decides.
	verdictsOnly bool

	conn    *conn
	key     kmsg.Key
	version int16 // of the step's requests for that key
	quiet   bool
	aliases map[any]string
	steps   []step
	err     error
}

// step is the answers that are compared and listed under one name. A nil answer is a closed connection.
type step struct {
	name    string
	answers []kmsg.Response
}

func (st stage) script(scenario, addr string) *script {
	return &script{
		stage: st, addr: addr, prefix: st.run + "-" + scenario + "-",
		rand: rand.New(rand.NewPCG(*seed, 0)), aliases: map[any]string{},
	}
}

// run must have a goroutine to itself, which must ends.
func (s *script) run(play func(*script)) {
	defer s.hangUp()
	defer func() {
		if cause := recover(); cause != nil { // an answer lacked something that the scenario goes on with
			s.err = fmt.Errorf("%v\n%s", cause, debug.Stack())
		}
	}()
	s.step("set-up")
	play(s)
}

func (s *script) must(err error) {
	if err != nil {
		s.err = fmt.Errorf("step %q: %w", s.steps[len(s.steps)-1].name, err)
		runtime.Goexit()
	}
}

func (s *script) step(format string, args ...any) {
	s.steps, s.version = append(s.steps, step{name: fmt.Sprintf(format, args...)}), newest
	if !s.pinned {
		s.hangUp()
	}
}

// at fixes the version of one API for the rest of the step.
func (s *script) at(key kmsg.Key, version int16) { s.key, s.version = key, version }

func (s *script) common(key kmsg.Key) span {
	common, served := s.versions[key]
	if !served {
		s.must(fmt.Errorf("the brokers share no version of %s", key.Name()))
	}
	return common
}

// eachVersion makes a step of each version of an API.
func (s *script) eachVersion(key kmsg.Key) iter.Seq[int16] {
	common := s.common(key)
	return func(yield func(int16) bool) {
		for v := common.min; v <= common.max; v++ {
			s.step("%s v%d", key.Name(), v)
			s.at(key, v)
			if !yield(v) {
				return
			}
		}
	}
}

// name makes the name of a topic or group that belongs to this scenario.
func (s *script) name(name string) string { return s.prefix + name }

// alias says how to compare an id that each broker makes up for itself.
func (s *script) alias(id any, name string) { s.aliases[id] = name }

// own gives the step's connection.
func (s *script) own() *conn {
	if s.conn == nil {
		s.conn = s.connect()
	}
	return s.conn
}

func (s *script) connect() *conn {
	c, err := dial(s.addr)
	if s.must(err); s.user != "" {
		s.logIn(c)
	}
	return c
}

func (s *script) hangUp() {
	if s.conn != nil {
		_ = s.conn.Close()
		s.conn = nil
	}
}

func (s *script) send(c *conn, req kmsg.Request) {
	key := kmsg.Key(req.Key())
	req.SetVersion(s.common(key).max)
	if s.version != newest && s.key == key {
		req.SetVersion(s.version)
	}
	if err := c.send(req); !errors.Is(err, errClosed) { // which receive meets again
		s.must(err)
	}
}

func (s *script) receive(c *conn, req kmsg.Request) kmsg.Response {
	resp := req.ResponseKind()
	noted := resp
	if err := c.receive(resp); errors.Is(err, errClosed) {
		noted = nil
		s.hangUp()
	} else {
		s.must(err)
	}
	if !s.quiet {
		last := &s.steps[len(s.steps)-1]
		last.answers = append(last.answers, noted)
	}
	return resp
}

// ask makes a request and notes the answer, which is empty if the connection was closed.
func (s *script) ask(req kmsg.Request) kmsg.Response {
	s.send(s.own(), req)
	return s.receive(s.own(), req)
}

// begin makes a request that waits, on a connection of its own.
func (s *script) begin(req kmsg.Request) (finish func() kmsg.Response) {
	c := s.connect()
	s.send(c, req)
	return func() kmsg.Response {
		defer c.Close()
		return s.receive(c, req)
	}
}

// await repeats requests whose answers are not compared.
func (s *script) await(what string, done func() bool) {
	defer func(was bool) { s.quiet = was }(s.quiet)
	s.quiet = true
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.must(errors.New("gave up waiting for " + what))
		}
	}
}

// settle waits until Kafka shows every change to topics that it has acknowledged.
// It publishes them in order, though the parts of one round in an order of its
// own, so a second new topic is the proof. Varve promises to need no such wait.
func (s *script) settle() {
	if !s.isKafka {
		return
	}
	defer func(version int16) { s.version = version }(s.version)
	s.version = newest
	for range 2 {
		marker := topic{name: fmt.Sprintf("marker-%x", rand.Uint64())}
		s.await("a marker", func() bool { return s.tryCreate(spec(marker.name, 1)).ErrorCode == 0 })
		s.await(marker.name, func() bool { return s.listOffset(marker, 0, latest).ErrorCode == 0 })
	}
}
