package cli

import (
	"strings"
	"testing"
)

func FuzzOffsetLine(f *testing.F) {
	f.Add("orders 2147483647 9223372036854775807")
	f.Fuzz(func(t *testing.T, line string) {
		fields := strings.Fields(line)
		if p, offset, ok := parseOffsetFields(fields); ok && (offset < 0 || p == partitionID{}) {
			t.Fatalf("%q gives %v at %d", line, p, offset)
		}
	})
}
