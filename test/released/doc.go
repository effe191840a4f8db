// Package released keeps a small bucket from each released format, and tests that
// this version opens every one of them and reads all that it holds.
//
// The archives in testdata never change. A release with a new format adds one:
//
//	go test ./test/released -write 2
package released
