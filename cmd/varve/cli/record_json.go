package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
)

// appendRecordJSON writes a record as an object. If metaOnly, its value's size stands for the value.
func appendRecordJSON(dst []byte, r *kgo.Record, metaOnly bool) []byte {
	dst = appendJSONBytes(append(dst, '{'), "topic", []byte(r.Topic))
	if r.Key != nil {
		dst = appendJSONBytes(append(dst, ','), "key", r.Key)
	}
	if metaOnly {
		dst = strconv.AppendInt(append(dst, `,"value_size":`...), int64(len(r.Value)), 10)
	} else {
		dst = appendJSONBytes(append(dst, ','), "value", r.Value)
	}
	if len(r.Headers) > 0 {
		dst = append(dst, `,"headers":[`...)
		for _, h := range r.Headers {
			dst = appendJSONBytes(append(dst, '{'), "key", []byte(h.Key))
			dst = append(appendJSONBytes(append(dst, ','), "value", h.Value), "},"...)
		}
		dst[len(dst)-1] = ']'
	}
	dst = strconv.AppendInt(append(dst, `,"timestamp":`...), r.Timestamp.UnixMilli(), 10)
	dst = strconv.AppendInt(append(dst, `,"partition":`...), int64(r.Partition), 10)
	return append(strconv.AppendInt(append(dst, `,"offset":`...), r.Offset, 10), '}')
}

// jsonPair is a key and a value, each as text or in base64.
type jsonPair struct {
	Key         json.RawMessage `json:"key"`
	KeyBase64   []byte          `json:"key_base64"`
	Value       json.RawMessage `json:"value"`
	ValueBase64 []byte          `json:"value_base64"`
}

type jsonRecord struct {
	jsonPair
	Topic     string     `json:"topic"`
	Headers   []jsonPair `json:"headers"`
	Timestamp *int64     `json:"timestamp"`
	Partition *int32     `json:"partition"`
	Offset    int64      `json:"offset"` // the broker gives a new one
}

func (p jsonPair) bytes() (key, value []byte, err error) {
	key, keyErr := jsonBytes("key", p.Key, p.KeyBase64)
	value, valueErr := jsonBytes("value", p.Value, p.ValueBase64)
	return key, value, errors.Join(keyErr, valueErr)
}

// jsonBytes gives a string's text, nil for null, and any other JSON as it is written.
func jsonBytes(name string, raw json.RawMessage, decoded []byte) ([]byte, error) {
	switch {
	case raw == nil || string(raw) == "null":
		return decoded, nil
	case decoded != nil:
		return nil, fmt.Errorf("it has both %s and %[1]s_base64", name)
	case !utf8.Valid(raw):
		return nil, fmt.Errorf("its %s is not UTF-8; use %[1]s_base64", name)
	case raw[0] != '"':
		return raw, nil
	case bytes.IndexByte(raw, '\\') < 0:
		return raw[1 : len(raw)-1], nil
	}
	var text string
	err := json.Unmarshal(raw, &text)
	return []byte(text), err
}

// inJSONTerms rewords the errors in which the decoder names Go's types.
func inJSONTerms(err error) error {
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case !ok:
		return err
	case wrong.Field == "" && wrong.Value == "array":
		return errors.New("it is an array, which jq -c '.[]' turns into records")
	case wrong.Field == "":
		return fmt.Errorf("it is a %s, not an object", wrong.Value)
	case wrong.Field == "timestamp":
		return fmt.Errorf("its timestamp must be whole Unix milliseconds, not a JSON %s", wrong.Value)
	}
	return fmt.Errorf("its %s cannot be a JSON %s", strings.ReplaceAll(wrong.Field, "jsonPair.", ""), wrong.Value)
}

// newJSONSource reads objects as appendRecordJSON writes them, with any space between.
func newJSONSource(in io.Reader) recordSource {
	limited := &recordLimiter{Reader: in}
	decoder := json.NewDecoder(limited)
	decoder.DisallowUnknownFields()
	return func(r *kgo.Record) (err error) {
		limited.reset()
		var j jsonRecord
		if err := decoder.Decode(&j); errors.Is(err, io.EOF) {
			return err
		} else if err != nil {
			return fmt.Errorf(`%w; -f json reads records such as {"key":"k","value":"v"}, and without it each line is a value`, inJSONTerms(err))
		}
		if j.Value == nil && j.ValueBase64 == nil {
			return errors.New(`it has no value; a tombstone is "value":null`)
		}
		if r.Key, r.Value, err = j.bytes(); err != nil {
			return err
		}
		for _, h := range j.Headers {
			key, value, err := h.bytes()
			if err != nil {
				return fmt.Errorf("a header: %w", err)
			}
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: string(key), Value: value})
		}
		if r.Topic == "" {
			r.Topic = j.Topic
		}
		if j.Timestamp != nil {
			r.Timestamp = time.UnixMilli(*j.Timestamp)
		}
		if j.Partition != nil && r.Partition == anyPartition {
			r.Partition = *j.Partition
		}
		return nil
	}
}
