package cli

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestJSONOfTheWrongShapeIsExplainedInItsOwnTerms(t *testing.T) {
	for input, want := range map[string]string{
		`[{"value":"v"}]`:                        "it is an array, which jq",
		`"v"`:                                    "it is a string, not an object",
		`{"value":"v","timestamp":1740787200.5}`: "its timestamp must be whole Unix milliseconds, not a JSON number 1740787200.5",
		`{"value":"v","headers":{"h":"v"}}`:      "its headers cannot be a JSON object",
		`{"value_base64":7}`:                     "its value_base64 cannot be a JSON number",
	} {
		if err := newJSONSource(strings.NewReader(input))(new(kgo.Record)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", input, err, want)
		}
	}
}
