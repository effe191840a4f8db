package login

import (
	"context"
	"testing"

	"varve/frontend/broker"
	"varve/frontend/node"
	"varve/storage/objstore"
	"varve/storage/objstore/memory"
	"varve/test/accounts"
	"varve/test/memnet"
)

// BenchmarkKnownPassword is what authentication adds to an HTTP request.
func BenchmarkKnownPassword(b *testing.B) {
	n, err := node.Open(b.Context(), node.Config{
		Bucket: objstore.New(memory.New(), objstore.Options{}), DataDir: b.TempDir(), PeerListener: memnet.New().Listen("peer"), Auth: accounts.Auth(),
	})
	if err != nil {
		b.Fatal(err)
	}
	defer func() { _ = n.Close(context.Background()) }()
	b.ReportAllocs()
	for secret := accounts.Password(accounts.Admin); b.Loop(); {
		c := n.Broker.Onlooker()
		c.Introduce(broker.Origin{})
		if err := c.LogIn(b.Context(), accounts.Admin, secret); err != nil {
			b.Fatal(err)
		}
		c.Close()
	}
}
