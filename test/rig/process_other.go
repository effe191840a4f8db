//go:build !linux

package rig

import "syscall"

// Only Linux can tie a child to its parent. Elsewhere Rig.Close ends the children.
func dieWithParent() *syscall.SysProcAttr { return nil }
