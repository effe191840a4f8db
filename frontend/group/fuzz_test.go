package group

import (
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/index"
	"varve/storage/codec"
)

// FuzzLoad requires that whatever loads can be run, and saved as it was.
func FuzzLoad(f *testing.F) {
	set := partitions{{uuidOf("t"), 0}, {uuidOf("t"), 3}, {uuidOf("u"), 1}}
	head := codec.Append(nil, &header{ProtocolType: consumerProtocolType, Protocol: "range", Leader: "m"})
	f.Add(true, head, codec.Append(nil, &member{Regex: "t.*", Topics: []string{"u"}, Assigned: set[:2], Revoking: set[2:], Target: set}))
	f.Add(false, head, codec.Append(nil, &member{Protocols: []protocol{{"range", subscriptionBytes([]string{"t"}, set, 1)}}, Assignment: assignmentBytes(set)}))
	f.Fuzz(func(t *testing.T, memberEpochs bool, head, state []byte) {
		fx := newFixture(t)
		fx.catalog.set("t", 4)
		stored := &index.StoredGroup{Group: index.Group{MemberEpochs: memberEpochs, State: head}, Members: []index.Member{{ID: "m", State: state}}}
		g, err := Load("g", stored, fx.now)
		if err != nil {
			return
		}
		var first, second member
		if codec.Decode(state, &first) != nil || codec.Decode(codec.Append(nil, &first), &second) != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("%+v came back as %+v", first, second)
		}
		fx.group = g
		fx.step(Request{Body: &kmsg.ConsumerGroupHeartbeatRequest{MemberID: "n", SubscribedTopicNames: []string{"t"}, Topics: ownedTopics(nil)}})
		fx.step(Request{Body: &kmsg.ConsumerGroupHeartbeatRequest{MemberID: "n", MemberEpoch: leaveEpoch}})
		fx.tick()
		g.DescribeClassic()
		g.DescribeConsumer(fx.catalog)
		fx.failOver()
	})
}
