package index

import "testing"

func FuzzACLHosts(f *testing.F) {
	for _, text := range []string{"*", "10.1.2.3/8", "::ffff:10.0.0.1", "fe80::1%eth0"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		// The zero Prefix admits every host, so nothing else may be read as it.
		if network, err := ParseHosts(text); err == nil && network.IsValid() == (text == Wildcard) {
			t.Fatalf("%q gives %v", text, network)
		}
	})
}
