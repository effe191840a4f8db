// Package differential sends the same requests, valid and invalid, to Apache
// Kafka and to a cluster of Varve, and compares the answers field by field.
//
// A scenario is a function that makes requests and expects nothing. It runs once
// against each broker, and is divided into named steps. Any step whose answers
// differ must be listed under "Differences from Kafka" in docs/compatibility.md,
// and any step listed there must differ in the way stated.
//
//	go test -tags e2e ./test/e2e/differential [-run /SCENARIO] [-seed N] [-kafka HOST:PORT]
package differential
