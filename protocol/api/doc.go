// Package api is the Go form of varve.proto, which defines the calls of the
// native and HTTP listeners. `make generate` writes the .pb.go file and the
// package apiconnect.
package api

const (
	// ProtocolVersion is what Ping answers.
	ProtocolVersion = 1
	// MaxCallBytes bounds an encoded Call.
	MaxCallBytes = 16 << 20
	// MaxItems bounds each list in a Call.
	MaxItems = 100_000

	// End and Start stand for an offset, in a Position.
	End, Start = -1, -2
)
