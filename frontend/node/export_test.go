package node

import "varve/index"

// Index lets tests see how records are laid out.
func (n *Node) Index() *index.Index { return n.index }
