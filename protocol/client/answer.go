package client

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"varve/protocol/api"
)

// Field numbers in varve.proto.
const (
	answerConsume   = 6
	consumeRecords  = 1
	recordKey       = 1
	recordValue     = 2
	recordPartition = 4
	recordTimestamp = 5
	recordOffset    = 6
)

// decodeAnswer is proto.Unmarshal, except that consumed keys and values stay in
// data, which is then reported as in use. Copying each, and allocating for each
// number, would halve a consumer's rate.
func decodeAnswer(data []byte) (answer *api.Answer, inUse bool, err error) {
	answer = new(api.Answer)
	body, rest, ok := cutBytes(data, answerConsume)
	if !ok || len(rest) > 0 {
		return answer, false, proto.Unmarshal(data, answer)
	}
	count := 0
	for _, rest, ok := cutBytes(body, consumeRecords); ok; _, rest, ok = cutBytes(rest, consumeRecords) {
		count++
	}
	all, response := make([]record, count), &api.ConsumeResponse{Records: make([]*api.Record, count)}
	for i := range all {
		var encoded []byte
		encoded, body, _ = cutBytes(body, consumeRecords)
		if err := all[i].decode(encoded); err != nil {
			return nil, false, err
		}
		response.Records[i] = &all[i].Record
	}
	answer.Response = &api.Answer_Consume{Consume: response}
	return answer, count > 0, merge(body, response)
}

// record has room for what its optional numbers point to.
type record struct {
	api.Record
	partition         int32
	timestamp, offset int64
}

func (r *record) decode(data []byte) error {
	for len(data) > 0 {
		number, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			return protowire.ParseError(size)
		}
		field := data[:size]
		data = data[size:]
		_, _, tagSize := protowire.ConsumeTag(field)
		v, _ := protowire.ConsumeVarint(field[tagSize:]) // a number, or a length
		switch {
		case number == recordKey && kind == protowire.BytesType:
			r.Key = field[size-int(v) : size : size]
		case number == recordValue && kind == protowire.BytesType:
			r.Value = field[size-int(v) : size : size]
		case number == recordPartition && kind == protowire.VarintType:
			r.partition, r.Partition = int32(v), &r.partition
		case number == recordTimestamp && kind == protowire.VarintType:
			r.timestamp, r.TimestampMs = int64(v), &r.timestamp
		case number == recordOffset && kind == protowire.VarintType:
			r.offset, r.Offset = int64(v), &r.offset
		default:
			if err := merge(field, &r.Record); err != nil {
				return err
			}
		}
	}
	return nil
}

func merge(fields []byte, into proto.Message) error {
	return proto.UnmarshalOptions{Merge: true}.Unmarshal(fields, into)
}

// cutBytes takes the first field of data, if it is the one wanted and has a length.
func cutBytes(data []byte, wanted protowire.Number) (value, rest []byte, ok bool) {
	number, kind, tagSize := protowire.ConsumeTag(data)
	if tagSize < 0 || number != wanted || kind != protowire.BytesType {
		return nil, nil, false
	}
	value, size := protowire.ConsumeBytes(data[tagSize:])
	if size < 0 {
		return nil, nil, false
	}
	return value, data[tagSize+size:], true
}
