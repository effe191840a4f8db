package kafka

import "testing"

func FuzzAddresses(f *testing.F) {
	f.Add("PLAINTEXT://Kafka.example.com:9092/, [::1]:1")
	f.Fuzz(func(t *testing.T, list string) {
		addresses, _ := ParseAddresses(list)
		for _, a := range addresses {
			if again, err := ParseAddresses(a.String()); err != nil || len(again) != 1 || again[0] != a {
				t.Fatalf("%v reads back as %v: %v", a, again, err)
			}
		}
	})
}
