//go:build race

package sim

func init() { slowdown = 20 }
