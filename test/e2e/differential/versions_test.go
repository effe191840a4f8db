//go:build e2e

package differential

import (
	"maps"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func commonVersions(t *testing.T, kafka, varve string) map[kmsg.Key]span {
	theirs, common := advertised(t, kafka), map[kmsg.Key]span{}
	for key, ours := range advertised(t, varve) {
		if their, served := theirs[key]; served {
			common[key] = span{max(ours.min, their.min), min(ours.max, their.max, key.Request().MaxVersion())}
		}
	}
	return common
}

func advertised(t *testing.T, addr string) map[kmsg.Key]span {
	c, err := dial(addr)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	var resp kmsg.ApiVersionsResponse
	if err = c.send(new(kmsg.ApiVersionsRequest)); err == nil {
		err = c.receive(&resp)
	}
	if err != nil {
		t.Fatal(err)
	}
	spans := map[kmsg.Key]span{}
	for _, api := range resp.ApiKeys {
		spans[kmsg.Key(api.ApiKey)] = span{api.MinVersion, api.MaxVersion}
	}
	return spans
}

// apiVersions compares only the newest version of the APIs that both serve. The
// manual's table says which those are, and how far back Varve goes.
func apiVersions(s *script) {
	ask := func(software string, keep kmsg.Key) {
		req := kmsg.NewPtrApiVersionsRequest()
		req.ClientSoftwareName, req.ClientSoftwareVersion = software, "1.0"
		resp := s.ask(req).(*kmsg.ApiVersionsResponse)
		kept := kmsg.ApiVersionsResponse{ErrorCode: resp.ErrorCode}
		for _, api := range resp.ApiKeys {
			if api.ApiKey == keep.Int16() {
				kept.ApiKeys = append(kept.ApiKeys, kmsg.ApiVersionsResponseApiKey{MaxVersion: api.MaxVersion})
			}
		}
		*resp = kept
	}
	for range s.eachVersion(kmsg.ApiVersions) {
		ask("differential", kmsg.ApiVersions)
	}
	for _, key := range slices.Sorted(maps.Keys(s.versions)) {
		s.step("newest %s", key.Name())
		ask("differential", key)
	}
	s.step("bad software name")
	ask("not a name!", kmsg.ApiVersions)

	s.step("version from the future")
	s.at(kmsg.Metadata, 99)
	s.ask(metadataRequest())
}
