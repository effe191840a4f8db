package memory_test

import (
	"testing"

	"varve/storage/objstore"
	"varve/storage/objstore/contract"
	"varve/storage/objstore/memory"
)

func TestContract(t *testing.T) {
	contract.Run(t, func(*testing.T) objstore.Driver { return memory.New() })
}
