package coordinator

import (
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/storage/codec"
)

func FuzzErrand(f *testing.F) {
	req := &kmsg.HeartbeatRequest{Version: 4, Group: "g", MemberID: "m"}
	f.Add(codec.Append(nil, &errand{Caller{ClientID: "client", Host: "/host"}, true, req.Key(), req.Version, req.AppendTo(nil)}))
	f.Fuzz(func(t *testing.T, b []byte) {
		var first, second errand
		if codec.Decode(b, &first) != nil {
			return
		}
		if err := codec.Decode(codec.Append(nil, &first), &second); err != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("%+v came back as %+v, %v", first, second, err)
		}
	})
}
