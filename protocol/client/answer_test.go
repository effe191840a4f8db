package client

import (
	"testing"

	"google.golang.org/protobuf/proto"

	"varve/protocol/api"
)

// FuzzDecodeAnswer checks that it differs from protobuf's own decoder only in speed.
func FuzzDecodeAnswer(f *testing.F) {
	for _, seed := range []*api.Answer{
		{Status: api.Status_STATUS_UNKNOWN_TOPIC, Message: "no such topic"},
		{Response: &api.Answer_Consume{Consume: &api.ConsumeResponse{
			Next: []*api.Position{{Offset: new(int64(2))}},
			Records: []*api.Record{
				{},
				{Key: []byte{}, Value: []byte("v"), Headers: []*api.Header{{Key: "h"}}, Partition: new(int32(3)), TimestampMs: new(int64(-1)), Offset: new(int64(1))},
			},
		}}},
	} {
		encoded, err := proto.Marshal(seed)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(encoded)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		want := new(api.Answer)
		wantErr := proto.Unmarshal(data, want)
		got, _, err := decodeAnswer(data)
		if (err == nil) != (wantErr == nil) || err == nil && !proto.Equal(got, want) {
			t.Fatalf("got %v, %v; want %v, %v", got, err, want, wantErr)
		}
	})
}
