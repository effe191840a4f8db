package group

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var rewrite = flag.Bool("rewrite", false, "write the output of the scripts into their files")

// A script has a command on each line, and its output indented below it. Clients
// remember their id, instance and epoch; id= and epoch= override those for one
// request. Partitions are written t:0,1+u:2.
//
//	topic NAME PARTITIONS   0 deletes it
//	join CLIENT             v= instance= protocols= topics= owns= type= session= rebalance=
//	enter CLIENT            as join, and again if it is given an id
//	sync CLIENT             protocol= and, from the leader, CLIENT=PARTITIONS
//	heartbeat CLIENT
//	leave CLIENT
//	enrol CLIENT            the first heartbeat of the consumer protocol, for topic t unless told
//	beat CLIENT             any other: instance= topics= regex= assignor= owns= rebalance= repeated
//	wait DURATION           alive=CLIENT,CLIENT go on sending heartbeats
//	failover
//	describe
//
// The word "lost" makes a client miss the reply.
func TestScripts(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txt")
	if len(paths) == 0 {
		t.Fatal("there are no scripts")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			text, err := os.ReadFile(path)
			if err == nil && *rewrite {
				text = []byte(runScript(t, string(text), false))
				err = os.WriteFile(path, text, 0o644)
			}
			if err != nil {
				t.Fatal(err)
			}
			for _, reloading := range []bool{false, true} {
				want := strings.Split(string(text), "\n")
				for i, got := range strings.Split(runScript(t, string(text), reloading), "\n") {
					if i >= len(want) || got != want[i] {
						t.Fatalf("%s:%d: got %q (reloading at each step: %v)", path, i+1, got, reloading)
					}
				}
			}
		})
	}
}

type script struct {
	*fixture
	out     strings.Builder
	prefix  string // of each line of output
	actors  map[string]*actor
	waiting map[Ticket]*actor
}

type actor struct {
	name, id, instance string
	epoch              int32
	deaf               bool
}

type options map[string]string

func (o options) has(key string) bool { _, has := o[key]; return has }

func (o options) optional(key string) *string {
	if !o.has(key) {
		return nil
	}
	return new(o[key])
}

func (o options) list(key, otherwise string) []string {
	return strings.Split(cmp.Or(o[key], otherwise), ",")
}

func runScript(t *testing.T, text string, reloading bool) string {
	s := &script{fixture: newFixture(t), actors: map[string]*actor{}, waiting: map[Ticket]*actor{}}
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "  ") {
			continue
		}
		s.out.WriteString(line)
		if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
			if s.run(words[0], words[1:]); reloading {
				s.reload()
			}
		}
	}
	return s.out.String()
}

// reload is a failover that keeps the timers, which nobody should be able to tell
// from none unless a classic rebalance is under way.
func (s *script) reload() {
	if old := s.group; old.phase == settled && len(old.invited) == 0 {
		s.failOver()
		for id, m := range old.members {
			s.group.members[id].lastHeard, s.group.members[id].deadline = m.lastHeard, m.deadline
		}
	}
}

func (s *script) say(format string, args ...any) {
	s.out.WriteString("  " + s.prefix + fmt.Sprintf(format, args...) + "\n")
}

func (s *script) number(text string) int32 {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		s.t.Fatal(err)
	}
	return int32(n)
}

func (s *script) millis(text string) int32 {
	d, err := time.ParseDuration(text)
	if err != nil {
		s.t.Fatal(err)
	}
	return int32(d.Milliseconds())
}

func (s *script) set(text string) (set partitions) {
	for topic := range strings.SplitSeq(text, "+") {
		if name, numbers, found := strings.Cut(topic, ":"); found {
			for number := range strings.SplitSeq(numbers, ",") {
				set = append(set, partition{uuidOf(name), s.number(number)})
			}
		}
	}
	return set
}

func (s *script) run(command string, args []string) {
	o := options{}
	for _, arg := range args[min(1, len(args)):] {
		key, value, _ := strings.Cut(arg, "=")
		o[key] = value
	}
	switch command {
	case "topic":
		s.catalog.set(args[0], s.number(args[1]))
	case "wait":
		s.wait(millis(s.millis(args[0])), o.list("alive", ""))
	case "failover":
		s.failOver()
	case "describe":
		s.describe()
	default:
		a := cmp.Or(s.actors[args[0]], &actor{name: args[0]})
		s.actors[a.name], a.instance, a.deaf = a, cmp.Or(o["instance"], a.instance), o.has("lost")
		if command == "enter" {
			s.enter(a, o)
		} else {
			s.show(s.send(a, command, o))
		}
	}
}

func (s *script) enter(a *actor, o options) {
	out := s.send(a, "join", o)
	if len(out.Replies) == 1 {
		if reply := out.Replies[0].Body.(*kmsg.JoinGroupResponse); reply.ErrorCode == kerr.MemberIDRequired.Code {
			a.id = reply.MemberID
			out = s.send(a, "join", o)
		}
	}
	s.show(out)
}

func (s *script) send(a *actor, command string, o options) Output {
	s.waiting[s.tickets+1] = a
	return s.step(Request{ClientID: a.name, Repeated: o.has("repeated"), Body: s.request(a, command, o)})
}

func (s *script) request(a *actor, command string, o options) kmsg.Request {
	id, epoch, instance := *cmp.Or(o.optional("id"), &a.id), s.number(cmp.Or(o["epoch"], fmt.Sprint(a.epoch))), optional(a.instance)
	switch command {
	case "join":
		req := &kmsg.JoinGroupRequest{
			Version: int16(s.number(cmp.Or(o["v"], "9"))), MemberID: id, InstanceID: instance, ProtocolType: cmp.Or(o["type"], "consumer"),
			SessionTimeoutMillis: s.millis(cmp.Or(o["session"], "10s")), RebalanceTimeoutMillis: s.millis(cmp.Or(o["rebalance"], "30s")),
		}
		for _, name := range o.list("protocols", "range") {
			req.Protocols = append(req.Protocols, kmsg.JoinGroupRequestProtocol{Name: name, Metadata: subscriptionBytes(o.list("topics", "t"), s.set(o["owns"]), -1)})
		}
		return req
	case "sync":
		req := &kmsg.SyncGroupRequest{MemberID: id, InstanceID: instance, Generation: epoch, Protocol: o.optional("protocol")}
		for name, set := range o {
			if to := s.actors[name]; to != nil {
				req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: to.id, MemberAssignment: assignmentBytes(s.set(set))})
			}
		}
		return req
	case "heartbeat":
		return &kmsg.HeartbeatRequest{MemberID: id, InstanceID: instance, Generation: epoch}
	case "leave":
		return &kmsg.LeaveGroupRequest{Version: 5, Members: []kmsg.LeaveGroupRequestMember{{MemberID: id, InstanceID: instance}}}
	case "enrol":
		a.id, id, epoch = a.name, a.name, joinEpoch
		if o["owns"], o["rebalance"] = "none", cmp.Or(o["rebalance"], "30s"); !o.has("regex") {
			o["topics"] = cmp.Or(o["topics"], "t")
		}
	case "beat":
	default:
		s.t.Fatalf("unknown command %q", command)
	}
	req := &kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, MemberID: id, MemberEpoch: epoch, InstanceID: instance, RebalanceTimeoutMillis: s.millis(cmp.Or(o["rebalance"], "-1ms")),
		SubscribedTopicRegex: o.optional("regex"), ServerAssignor: o.optional("assignor"),
	}
	if o.has("topics") {
		req.SubscribedTopicNames = o.list("topics", "")
	}
	if o.has("owns") {
		req.Topics = ownedTopics(s.set(o["owns"]))
	}
	return req
}

func (s *script) wait(d time.Duration, alive []string) {
	for passed := tick; passed <= d; passed += tick {
		s.prefix = fmt.Sprintf("at %v, ", passed)
		before := s.group.sorted()
		out := s.tick()
		for _, m := range before {
			if s.group.members[m.ID] == nil {
				s.say("%s is removed", m.ID)
			}
		}
		s.show(out)
		for _, m := range s.group.members {
			if slices.Contains(alive, m.ClientID) {
				m.lastHeard = s.now
			}
		}
	}
	s.prefix = ""
}

func (s *script) show(out Output) {
	if out.Save != nil {
		s.say("saved at epoch %d", out.Save.Group.Epoch)
	}
	for _, r := range out.Replies {
		a, waits := s.waiting[r.Ticket]
		if !waits {
			s.t.Fatalf("ticket %d is answered twice", r.Ticket)
		}
		if delete(s.waiting, r.Ticket); a.deaf {
			a = &actor{name: a.name + " (lost)"}
		}
		s.say("%s: %s", a.name, a.hear(r.Body))
	}
}

func outcome(code int16, success string) string {
	if code == 0 {
		return success
	}
	return kerr.TypedErrorForCode(code).Message
}

func (a *actor) hear(reply kmsg.Response) string {
	switch r := reply.(type) {
	case *kmsg.JoinGroupResponse:
		if r.ErrorCode == 0 || r.ErrorCode == kerr.MemberIDRequired.Code {
			a.id, a.epoch = r.MemberID, r.Generation
		}
		text := fmt.Sprintf("is %s in generation %d of %s, led by %s", r.MemberID, r.Generation, value(r.Protocol), cmp.Or(r.LeaderID, "nobody"))
		for i, m := range r.Members {
			text += map[bool]string{true: "; sees ", false: ", "}[i == 0] + m.MemberID
		}
		return outcome(r.ErrorCode, text+map[bool]string{true: "; must not assign"}[r.SkipAssignment])
	case *kmsg.SyncGroupResponse:
		return outcome(r.ErrorCode, "gets "+spell(classicSet(r.MemberAssignment))+" by "+value(r.Protocol))
	case *kmsg.HeartbeatResponse:
		return outcome(r.ErrorCode, "ok")
	case *kmsg.LeaveGroupResponse:
		return outcome(r.Members[0].ErrorCode, "ok")
	}
	r := reply.(*kmsg.ConsumerGroupHeartbeatResponse)
	text := fmt.Sprintf("epoch %d, next in %v", r.MemberEpoch, millis(r.HeartbeatIntervalMillis))
	if r.Assignment != nil {
		text += ", gets " + spell(assignedSet(r.Assignment))
	}
	if r.ErrorCode == 0 {
		a.epoch = r.MemberEpoch
	}
	return outcome(r.ErrorCode, text)
}

func (s *script) describe() {
	listing := s.group.Listing()
	s.say("%s group, %s", listing.GroupType, listing.GroupState)
	if d, isClassic := s.group.DescribeClassic(); isClassic {
		for _, m := range d.Members {
			s.say("%s has %s", m.MemberID, spell(classicSet(m.MemberAssignment)))
		}
		return
	}
	setIn := func(a kmsg.Assignment) (set partitions) {
		for _, t := range a.TopicPartitions {
			set = appendPartitions(set, t.TopicID, t.Partitions)
		}
		return set
	}
	d, _ := s.group.DescribeConsumer(s.catalog)
	for _, m := range d.Members {
		s.say("%s has %s in epoch %d, and commits from epoch %d; %s aims for %s",
			m.MemberID, spell(setIn(m.Assignment)), m.MemberEpoch, s.group.members[m.MemberID].LeastEpoch, d.AssignorName, spell(setIn(m.TargetAssignment)))
	}
}
