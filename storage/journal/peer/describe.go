package peer

import "encoding/hex"

// DescribeKey reads an object under Folder.
func DescribeKey(object []byte) (fields any, err error) {
	var key publicKey
	err = keyFormat.Open(object, &key)
	return struct {
		Node      NodeID
		PublicKey string
	}{key.node(), hex.EncodeToString(key[:])}, err
}
