package cli

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
)

func readAll(t *testing.T, in io.Reader, format string) (records []kgo.Record, err error) {
	source, err := newSource(in, format)
	if err != nil {
		t.Fatal(err)
	}
	for {
		r := kgo.Record{Partition: anyPartition}
		if err := source(&r); errors.Is(err, io.EOF) {
			return records, nil
		} else if err != nil {
			return records, err
		}
		records = append(records, r)
	}
}

func FuzzLinesArriveWhole(f *testing.F) {
	for _, seed := range []string{"", "\n", "a\r\nb", "\ufeffé\r\r\n\r", "\xef", strings.Repeat("x", lineBlockSize+1) + "\r\ny\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff") {
			text = " " + text
		}
		want := map[string]string{linesFormat: strings.ReplaceAll(strings.TrimPrefix(text, byteOrderMark), "\r\n", "\n"), `%v\n`: text}
		for format, want := range want {
			if want != "" && !strings.HasSuffix(want, "\n") {
				want += "\n"
			}
			for _, in := range []io.Reader{iotest.OneByteReader(strings.NewReader(text)), iotest.DataErrReader(strings.NewReader(text))} {
				records, err := readAll(t, in, format)
				var got []byte
				for _, r := range records {
					got = append(append(got, r.Value...), '\n')
				}
				if string(got) != want || err != nil {
					t.Errorf("%.80q in format %s gave %.80q, %v", text, format, got, err)
				}
			}
		}
	})
}

// goesRound checks that a record's JSON is safe to show, and gives the record back.
func goesRound(t *testing.T, r kgo.Record) {
	text := appendRecordJSON(nil, &r, false)
	if !utf8.Valid(text) || bytes.ContainsFunc(text, isUnsafe) {
		t.Errorf("%q is not safe to show", text)
	}
	if got, err := readAll(t, bytes.NewReader(text), jsonFormat); err != nil || !reflect.DeepEqual(got, []kgo.Record{r}) {
		t.Errorf("%s came back as %+v, %v", text, got, err)
	}
}

func FuzzRecordsGoRoundInJSON(f *testing.F) {
	f.Add([]byte("k"), []byte("\"\\\n\x1b\u009b\u202e\x7fé😀"), "h", int64(1))
	f.Add([]byte{0xff}, []byte{}, "\xfe", int64(-1))
	f.Fuzz(func(t *testing.T, key, value []byte, header string, millis int64) {
		headers := []kgo.RecordHeader{{Key: header, Value: key}, {Key: header}}
		goesRound(t, kgo.Record{Topic: "t", Key: key, Value: value, Headers: headers, Timestamp: time.UnixMilli(millis), Partition: 3})
	})
}

func FuzzJSONInput(f *testing.F) {
	for _, seed := range []string{`{"value":{"a":1}}`, `{"key":"\ud83d\ude00","value":null}{"value_base64":"/w=="}`, `{"value":"","headers":[{}]}`, `{}`, `[1]`, `null`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		records, _ := readAll(t, strings.NewReader(text), jsonFormat)
		for _, r := range records {
			r.Timestamp = time.UnixMilli(r.Timestamp.UnixMilli())
			goesRound(t, r)
		}
	})
}

func TestBadJSONNamesItsFault(t *testing.T) {
	for text, want := range map[string]string{
		`{"key":"k"}`: "no value", `{"value":"a","value_base64":"YQ=="}`: "both", "{\"value\":\"\xff\"}": "not UTF-8",
		`{"value":"a"`: "unexpected EOF", `{"value_base64":"!"}`: "base64",
	} {
		if _, err := readAll(t, strings.NewReader(text), jsonFormat); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}
