// Package access tests that every API of every listener asks who is calling and
// what they may do. It runs whole frontends in memory, in simulated time.
package access
