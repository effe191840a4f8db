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

	// End stands for a partition's end, as the offset of a Position.
	End = -1
	// Start stands for its start.
	Start = -2
)
