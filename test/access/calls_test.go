package access

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"varve/frontend/broker"
	"varve/index"
	"varve/protocol/api"
	"varve/protocol/buffer"
	wire "varve/protocol/native"
)

func outcomeOf(status api.Status) string {
	return cmp.Or(map[api.Status]string{
		api.Status_STATUS_OK: served, api.Status_STATUS_FORBIDDEN: forbidden, api.Status_STATUS_UNAUTHENTICATED: turnedOut,
	}[status], status.String())
}

// nativeConn sends frames as they are.
type nativeConn struct {
	*fixture
	conn net.Conn
	in   *buffer.Reader
}

func (f *fixture) native(who string) *nativeConn {
	c := &nativeConn{fixture: f, conn: f.connect(":7092")}
	if c.in = buffer.NewReader(c.conn); who != nobody {
		credentials := &api.AuthenticateRequest_Password{Password: &api.Password{User: who, Password: password}}
		f.equal("log-in", c.call(&api.AuthenticateRequest{Credentials: credentials}).GetStatus(), api.Status_STATUS_OK)
	}
	return c
}

func (c *nativeConn) exchange(request []byte) wire.Frame {
	_, err := c.conn.Write(request)
	c.must(err)
	h, err := wire.PeekHeader(c.in)
	c.must(err)
	raw, err := c.in.Take(int(h.Size), nil)
	c.must(err)
	frame, err := wire.Decode(raw)
	c.must(err)
	return frame
}

var callFields = new(api.Call).ProtoReflect().Descriptor().Oneofs().ByName("request").Fields()

func (c *nativeConn) call(request proto.Message) *api.Answer {
	call, answer := new(api.Call), new(api.Answer)
	for i := range callFields.Len() {
		if field := callFields.Get(i); field.Message() == request.ProtoReflect().Descriptor() {
			call.ProtoReflect().Set(field, protoreflect.ValueOfMessage(request.ProtoReflect()))
		}
	}
	frame, err := wire.EncodeMessage(wire.Call, wire.Protobuf, 1, call)
	c.must(err)
	c.must(proto.Unmarshal(c.exchange(frame).Payload, answer))
	return answer
}

// http makes a request on a connection of its own, and gives its status and body.
func (f *fixture) http(who, method, path string, body []byte) (api.Status, io.Reader) {
	r, err := http.NewRequestWithContext(f.Context(), method, "http://"+f.front+":8092"+path, bytes.NewReader(body))
	f.must(err)
	if r.Header.Set("Content-Type", "application/proto"); who != nobody {
		r.SetBasicAuth(who, password)
	}
	reply, err := (&http.Transport{DialContext: f.network.DialClient, DisableKeepAlives: true}).RoundTrip(r) //nolint:bodyclose // The test's end closes it.
	f.must(err)
	status, named := api.Status_value[reply.Header.Get("Varve-Status")]
	if !named && reply.StatusCode/100 != 2 {
		f.Fatalf("%s %s gave %s with no status of ours", method, path, reply.Status)
	}
	return api.Status(status), reply.Body
}

var start = []*api.Position{{Partition: new(int32(0)), Offset: new(int64(0))}}

func publish(topic string) proto.Message {
	return &api.PublishRequest{Topic: topic, Records: []*api.NewRecord{{Value: []byte("v")}}}
}

// callRows serve both listeners that carry calls.
var callRows = []struct {
	needs   []need
	request func(scene) proto.Message
}{
	{of(writeTopic), func(s scene) proto.Message { return publish(s.topic) }},
	{of(need{index.OpWrite, unborn}, need{index.OpCreate, unborn}), func(s scene) proto.Message { return publish(s.unborn) }},
	{of(readTopic), func(s scene) proto.Message { return &api.ConsumeRequest{Topic: s.topic} }},
	{of(readTopic), func(s scene) proto.Message { return &api.ConsumeRequest{Topic: s.topic, Positions: start} }},
	{of(readGroup, readTopic), func(s scene) proto.Message {
		return &api.CommitOffsetsRequest{Group: s.group, Topic: s.topic, Positions: start}
	}},
	{of(seeTopic, seeGroup), func(s scene) proto.Message { return &api.FetchOffsetsRequest{Group: s.group, Topic: s.topic} }},
	{of(seeTopic), func(s scene) proto.Message { return &api.MetadataRequest{Topics: []string{s.topic}} }},
	{of(need{index.OpCreate, unborn}), func(s scene) proto.Message { return &api.CreateTopicRequest{Topic: s.unborn} }},
	{of(need{index.OpDelete, topic}), func(s scene) proto.Message { return &api.DeleteTopicRequest{Topic: s.topic} }},
	{of(need{index.OpDescribeConfigs, topic}), func(s scene) proto.Message { return &api.DescribeConfigsRequest{Topic: s.topic} }},
	{of(need{index.OpAlterConfigs, topic}), func(s scene) proto.Message {
		return &api.AlterConfigsRequest{Topic: s.topic, Set: map[string]string{"retention.ms": "1000000"}}
	}},
	{of(need{index.OpDelete, topic}), func(s scene) proto.Message { return &api.DeleteRecordsRequest{Topic: s.topic, Before: start} }},
}

func callName(request protoreflect.MessageDescriptor) string {
	return strings.TrimSuffix(string(request.Name()), "Request")
}

func TestCalls(t *testing.T) {
	tried := map[string]bool{"Ping": true, "Authenticate": true} // They reach no data.
	for _, row := range callRows {
		name := callName(row.request(scene{}).ProtoReflect().Descriptor())
		tried[name] = true
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				f.climb("native", row.needs, func(who string, s scene, _ index.ResourceType) string {
					return outcomeOf(f.native(who).call(row.request(s)).GetStatus())
				})
				f.climb("HTTP", row.needs, func(who string, s scene, _ index.ResourceType) string {
					body, err := proto.Marshal(row.request(s))
					f.must(err)
					status, _ := f.http(who, http.MethodPost, "/varve.v1.Varve/"+name, body)
					return outcomeOf(status)
				})
			})
		})
	}
	methods := callFields.Get(0).ParentFile().Services().Get(0).Methods()
	for i := range max(callFields.Len(), methods.Len()) {
		for _, request := range []protoreflect.MessageDescriptor{callFields.Get(i % callFields.Len()).Message(), methods.Get(i % methods.Len()).Input()} {
			if !tried[callName(request)] {
				t.Errorf("%s is served, and callRows does not say what it needs", callName(request))
			}
		}
	}
}

var frameRows = map[wire.Type][]need{
	wire.Produce:     of(writeTopic),
	wire.ProduceTo:   of(writeTopic),
	wire.Consume:     of(readTopic),
	wire.Acknowledge: of(readTopic, need{index.OpRead, func(scene) index.Resource { return broker.OfGroup("native") }}),
}

func TestPlainFrames(t *testing.T) {
	simulate(t, func(f *fixture) {
		for n := range 256 {
			kind := wire.Type(n)
			if kind.AnsweredBy() == 0 || kind == wire.Call {
				continue
			}
			if frameRows[kind] == nil {
				f.Fatalf("frame %d is served, and frameRows does not say what it needs", n)
			}
			f.climb(fmt.Sprint("frame ", n), frameRows[kind], func(who string, s scene, _ index.ResourceType) string {
				frame := wire.Frame{Type: kind, Topic: []byte(s.topic)}
				return outcomeOf(f.native(who).exchange(frame.Append(nil)).Status)
			})
		}
	})
}

// routeRows has the routes that reach data.
var routeRows = map[string][]need{
	"POST /v1/topics/{topic}/records": of(writeTopic),
	"GET /v1/topics/{topic}/events":   of(readTopic),

	"GET /console/api/overview":            of(need{index.OpDescribe, cluster}),
	"GET /console/api/topics/{topic}":      of(seeTopic),
	"GET /console/api/topics/{topic}/seek": of(seeTopic),
	"GET /console/api/group":               of(seeGroup),
}

// otherRoutes gives what nobody and a user with every right meet on the rest.
var otherRoutes = map[string][2]string{
	"GET /{$}": {served, served}, "GET /healthz": {served, served}, "GET /readyz": {served, served}, "GET /metrics": {turnedOut, served},
	"GET /console/{file...}": {served, served}, "GET /console/api/session": {turnedOut, served},
	"GET /console/api/topics": {turnedOut, served}, "GET /console/api/groups": {turnedOut, served}, // They list only what may be seen.
	"GET /debug/pprof/": {turnedOut, forbidden}, "GET /debug/pprof/profile": {turnedOut, forbidden}, "GET /debug/pprof/trace": {turnedOut, forbidden},
}

// A ServeMux cannot list its routes, so they are read from where it is built.
func TestRoutes(t *testing.T) {
	simulate(t, func(f *fixture) {
		source, err := os.ReadFile("../../frontend/web/server.go")
		f.must(err)
		routes := regexp.MustCompile(`\.Handle(?:Func)?\("(([A-Z]+) ([^"]+))"`).FindAllStringSubmatch(string(source), -1)
		for _, route := range routes {
			try := func(who string, s scene, _ index.ResourceType) string {
				status, _ := f.http(who, route[2], strings.NewReplacer("{topic}", s.topic, "{$}", "", "{file...}", "", "api/groups", "api/groups", "api/group", "api/group?group="+s.group).Replace(route[3]), nil)
				return outcomeOf(status)
			}
			if needs := routeRows[route[1]]; needs != nil {
				f.climb(route[1], needs, try)
				continue
			}
			f.grant(allow(index.OpAll, broker.Cluster))
			f.equal(route[1]+", which needs a row", [2]string{try(nobody, scene{}, 0), try(user, scene{}, 0)}, otherRoutes[route[1]])
		}
		f.equal("routes", len(routes), len(routeRows)+len(otherRoutes))
	})
}
