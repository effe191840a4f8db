package kafka

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestParseAddresses(t *testing.T) {
	got, err := ParseAddresses(" PLAINTEXT://Kafka.Example.com:9092/ , [::1]:1,")
	if want := []Address{{"kafka.example.com", 9092}, {"::1", 1}}; err != nil || !slices.Equal(got, want) {
		t.Fatalf("got %v, %v", got, err)
	}
	for list, cause := range map[string]string{
		"": "no address", "kafka": "host:port", ":9092": "host:port", "ssl://a:1": "host:port",
		"0.0.0.0:9092": "wildcard", "a:0": "port", "a:65536": "port", "a:1,A:1": "twice",
	} {
		if _, err := ParseAddresses(list); !strings.Contains(fmt.Sprint(err), cause) {
			t.Errorf("%q: got %v, want a mention of %q", list, err, cause)
		}
	}
}
