package kafkawire

import (
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// fill gives every list of a message two items, and every string some letters.
func fill(v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				fill(value)
			}
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fill(v.Index(0))
		fill(v.Index(1))
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case reflect.String:
		v.SetString("name")
	default:
	}
}

func TestShapesEndWhereKmsgDoes(t *testing.T) {
	for key, skip := range shapes {
		req := key.Request()
		fill(reflect.ValueOf(req).Elem())
		for version := range req.MaxVersion() + 1 {
			req.SetVersion(version)
			end := skip(shape{Reader: kbin.Reader{Src: req.AppendTo(nil)}, version: version, flexible: req.IsFlexible()})
			if end.tags(); !end.Ok() || len(end.Src) > 0 || end.elements < 2 {
				t.Errorf("%s v%d: whole %t, %d bytes left, %d elements", key.Name(), version, end.Ok(), len(end.Src), end.elements)
			}
		}
	}
}

func TestAConsumerCanNameEveryPartitionOfAFullCluster(t *testing.T) {
	const topics = 200_000
	fetch, list, metadata := &kmsg.FetchRequest{Version: 12}, &kmsg.ListOffsetsRequest{Version: 9}, &kmsg.MetadataRequest{Version: 12}
	commit, committed := &kmsg.OffsetCommitRequest{Version: 9}, &kmsg.OffsetFetchRequest{Version: 7}
	for i := range topics {
		name := fmt.Sprintf("%0100d", i)
		fetch.Topics = append(fetch.Topics, kmsg.FetchRequestTopic{Topic: name, Partitions: []kmsg.FetchRequestTopicPartition{kmsg.NewFetchRequestTopicPartition()}})
		list.Topics = append(list.Topics, kmsg.ListOffsetsRequestTopic{Topic: name, Partitions: make([]kmsg.ListOffsetsRequestTopicPartition, 1)})
		metadata.Topics = append(metadata.Topics, kmsg.MetadataRequestTopic{Topic: &name})
		commit.Topics = append(commit.Topics, kmsg.OffsetCommitRequestTopic{Topic: name, Partitions: make([]kmsg.OffsetCommitRequestTopicPartition, 1)})
		committed.Topics = append(committed.Topics, kmsg.OffsetFetchRequestTopic{Topic: name, Partitions: []int32{0}})
	}
	for _, req := range []kmsg.Request{fetch, list, metadata, commit, committed} {
		if _, _, err := read(NewReader(strings.NewReader(string(encode(req))))); err != nil {
			t.Errorf("%s: %v", kmsg.NameForKey(req.Key()), err)
		}
	}
	metadata.Topics = make([]kmsg.MetadataRequestTopic, MaxElements+1)
	if _, _, err := read(NewReader(strings.NewReader(string(encode(metadata))))); !errors.Is(err, ErrMalformed) {
		t.Errorf("one element too many: %v", err)
	}
}

func TestDecodingTakesNoMoreThanItReserved(t *testing.T) {
	var tags kmsg.Tags
	tags.Set(99, nil)
	fetch, sizes := &kmsg.FetchRequest{Version: 12}, &kmsg.DescribeLogDirsRequest{Version: 4}
	for range 10_000 {
		fetch.Topics = append(fetch.Topics, kmsg.FetchRequestTopic{UnknownTags: tags})
		sizes.Topics = append(sizes.Topics, kmsg.DescribeLogDirsRequestTopic{UnknownTags: tags})
	}
	for _, req := range []kmsg.Request{fetch, sizes, &kmsg.DescribeGroupsRequest{Version: 5, Groups: make([]string, 50_000)}} {
		frame, reserved := encode(req)[sizeBytes:], 0
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Decode(Header{Key: req.Key(), Version: req.GetVersion()}, frame, func(n int) error { reserved = n; return nil })
		runtime.ReadMemStats(&after)
		if took := int(after.TotalAlloc - before.TotalAlloc); err != nil || took > reserved {
			t.Errorf("%s took %d bytes, and reserved %d: %v", kmsg.NameForKey(req.Key()), took, reserved, err)
		}
	}
}
