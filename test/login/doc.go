// Package login tests authentication across frontends and listeners, in memory and
// in simulated time.
package login
