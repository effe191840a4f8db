package native

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"

	"varve/frontend/listener"
	"varve/protocol/api"
	wire "varve/protocol/native"
)

func specification(t *testing.T) string {
	page, err := os.ReadFile("../../docs/protocol.md")
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

func (f *fixture) exampleBytes(line string) (b []byte) {
	for _, word := range regexp.MustCompile(`"[^"]*"|'[^']*'|\S+`).FindAllString(line, -1) {
		if word[0] == '"' || word[0] == '\'' {
			b = append(b, word[1:len(word)-1]...)
			continue
		}
		var err error
		b, err = hex.AppendDecode(b, []byte(word))
		f.must(err)
	}
	return b
}

func TestTheSpecificationsExamplesHoldWhenSentAByteAtATime(t *testing.T) {
	lines := regexp.MustCompile(`(?m)^([<>]) ([^#\n]*)`).FindAllStringSubmatch(specification(t), -1)
	simulate(t, listener.Config{}, func(f *fixture) {
		s := f.connect()
		for _, line := range lines {
			example := f.exampleBytes(line[2])
			if line[1] == ">" {
				for i := range example {
					s.write(example[i : i+1])
					synctest.Wait()
				}
				continue
			}
			got := s.receive()
			if got.Format == wire.JSON {
				var compact bytes.Buffer
				f.must(json.Compact(&compact, got.Payload))
				got.Payload = compact.Bytes()
			}
			f.equal(line[0], fmt.Sprintf("%q", encode(got)), fmt.Sprintf("%q", example))
		}
		s.expectClosed() // by the last example
	})
}

func TestTheSpecificationListsEveryStatusAndCall(t *testing.T) {
	page := specification(t)
	var rows []string
	for number, name := range api.Status_name {
		rows = append(rows, fmt.Sprintf("| %d | `%s` |", number, strings.TrimPrefix(name, "STATUS_")))
	}
	requests := new(api.Call).ProtoReflect().Descriptor().Oneofs().ByName("request").Fields()
	for i := range requests.Len() {
		rows = append(rows, fmt.Sprintf("| `%s` |", requests.Get(i).JSONName()))
	}
	for _, row := range rows {
		if !strings.Contains(page, "\n"+row) {
			t.Errorf("no row begins %s", row)
		}
	}
}
