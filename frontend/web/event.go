package web

import (
	"encoding/hex"
	"encoding/json"
	"strconv"
	"strings"
	"unicode/utf8"

	"varve/frontend/broker"
	"varve/index"
	"varve/protocol/batch"
)

// topicMark tells a topic from an earlier one of the same name.
func topicMark(t *index.Topic) string { return hex.EncodeToString(t.UUID[:4]) }

// appendID spells where a stream stands, as MARK/partition:offset,partition:offset.
func appendID(b []byte, mark string, positions []broker.Position) []byte {
	b = append(b, mark...)
	separator := byte('/')
	for _, p := range positions {
		b = strconv.AppendInt(append(b, separator), int64(p.Partition.Number), 10)
		b = strconv.AppendInt(append(b, ':'), p.Offset, 10)
		separator = ','
	}
	return b
}

func parseID(id string) (mark string, offsets map[int32]int64, err error) {
	bad := invalid("Last-Event-ID %.60q is not the id of one of this server's events", id)
	mark, list, _ := strings.Cut(id, "/")
	offsets = map[int32]int64{}
	for pair := range strings.SplitSeq(list, ",") {
		left, right, _ := strings.Cut(pair, ":")
		partition, partitionErr := strconv.ParseUint(left, 10, 31)
		offset, offsetErr := strconv.ParseUint(right, 10, 63)
		if _, repeated := offsets[int32(partition)]; repeated || partitionErr != nil || offsetErr != nil {
			return "", nil, bad
		}
		offsets[int32(partition)] = int64(offset)
	}
	return mark, offsets, nil
}

// appendRecord writes a record as JSON on one line, so that nothing in it can
// end its event.
func appendRecord(b []byte, partition int32, r *batch.Record) []byte {
	b = strconv.AppendInt(append(b, `{"partition":`...), int64(partition), 10)
	b = strconv.AppendInt(append(b, `,"offset":`...), r.Offset, 10)
	b = strconv.AppendInt(append(b, `,"timestamp_ms":`...), r.Timestamp, 10)
	b = appendField(append(b, ','), "key", r.Key)
	b = appendField(append(b, ','), "value", r.Value)
	b = append(b, `,"headers":[`...)
	for i, h := range r.Headers {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendField(append(b, '{'), "key", []byte(h.Key))
		b = append(appendField(append(b, ','), "value", h.Value), '}')
	}
	return append(b, "]}"...)
}

// appendField writes text as it is, and other bytes in base64 under another name.
func appendField(b []byte, name string, content []byte) []byte {
	var value any
	if !utf8.Valid(content) {
		name, value = name+"_base64", content
	} else if content != nil {
		value = string(content)
	}
	encoded, _ := json.Marshal(value) // null, a string and bytes always encode
	return append(append(append(append(b, '"'), name...), `":`...), encoded...)
}
