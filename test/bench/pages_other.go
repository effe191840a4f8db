//go:build !linux

package main

import (
	"errors"
	"os"
)

func dropPages(*os.File) error { return errors.New("emptying the page cache needs Linux") }
