package web

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"varve/frontend/budget"
	"varve/protocol/api"
)

func FuzzHosts(f *testing.F) {
	f.Add("Varve.example.com:8092, *.example.com,[::1]:80,*")
	f.Fuzz(func(t *testing.T, list string) {
		hosts, _ := ParseHosts(list)
		for _, host := range hosts {
			if !hostPattern.MatchString(host) || strings.Contains(host, ",") {
				t.Fatalf("it took %q", host)
			}
		}
	})
}

func FuzzPostponingChangesNoCall(f *testing.F) {
	many, _ := proto.Marshal(&api.PublishRequest{Topic: "t", Records: slices.Repeat([]*api.NewRecord{{}}, 50)})
	f.Add(many)
	f.Add([]byte(`{"records":[` + strings.Repeat("{},", 50) + `{}]}`))
	f.Add([]byte{postponedJSON, '{', '}'})
	account := budget.New(1 << 30).Visit(func() {})
	f.Fuzz(func(t *testing.T, data []byte) {
		q := &request{meter: &meter{ctx: t.Context(), hold: account.Request(0)}}
		defer q.meter.hold.Release()
		for _, c := range []codec{{name: "proto", decode: api.DecodeProto}, {name: "json", decode: api.DecodeJSON}} {
			got, want := new(api.PublishRequest), new(api.PublishRequest)
			err := c.Unmarshal(data, got)
			if err == nil {
				err = q.decodePostponed(&api.Call{Request: &api.Call_Publish{Publish: got}})
			}
			if direct := c.decode(data, want, nil); (err == nil) != (direct == nil) || err == nil && !proto.Equal(got, want) {
				t.Fatalf("%s: got %v, %v; want %v, %v", c.name, got, err, want, direct)
			}
		}
	})
}
