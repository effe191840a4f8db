// Package e2e tests the varve binary with real stores and real clients. Its
// tests need the build tag e2e and some tools: run them with `make e2e`.
package e2e
