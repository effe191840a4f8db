package web

import (
	"encoding/base64"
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
// Escapes can make it six times as large, so between pieces it calls spill, which
// may send what there is and gives what to go on with.
func appendRecord(b []byte, partition int32, r *batch.Record, spill func([]byte) []byte) []byte {
	b = strconv.AppendInt(append(b, `{"partition":`...), int64(partition), 10)
	b = strconv.AppendInt(append(b, `,"offset":`...), r.Offset, 10)
	b = strconv.AppendInt(append(b, `,"timestamp_ms":`...), r.Timestamp, 10)
	b = appendField(append(b, ','), "key", r.Key, spill)
	b = appendField(append(b, ','), "value", r.Value, spill)
	b = append(b, `,"headers":[`...)
	for i, h := range r.Headers {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendField(append(b, '{'), "key", []byte(h.Key), spill)
		b = append(appendField(append(b, ','), "value", h.Value, spill), '}')
	}
	return append(b, "]}"...)
}

// pieceBytes is a multiple of three, so that base64 pads only the last piece.
const pieceBytes = 3 << 10

// appendField writes text as it is, and other bytes in base64 under another name.
func appendField(b []byte, name string, content []byte, spill func([]byte) []byte) []byte {
	b = append(append(b, '"'), name...)
	if content == nil {
		return append(b, `":null`...)
	}
	isText := utf8.Valid(content)
	if !isText {
		b = append(b, "_base64"...)
	}
	b = append(b, `":"`...)
	for len(content) > 0 {
		n := min(len(content), pieceBytes)
		if b = spill(b); isText {
			for n < len(content) && !utf8.RuneStart(content[n]) {
				n--
			}
			quoted, _ := json.Marshal(string(content[:n])) // A string always encodes.
			b = append(b, quoted[1:len(quoted)-1]...)
		} else {
			b = base64.StdEncoding.AppendEncode(b, content[:n])
		}
		content = content[n:]
	}
	return append(b, '"')
}
