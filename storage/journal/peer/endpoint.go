// Package peer connects frontends to each other over mutual TLS, with no
// set-up: each process makes a key and publishes the public half in the bucket.
// Being able to write to the bucket is what makes a member.
package peer

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"net"
	"strings"

	"varve/storage/cluster"
	"varve/storage/codec"
	"varve/storage/objstore"
)

// Folder holds one public key for each running frontend.
const Folder = "members/"

// ErrStranger means that a caller's key is not in the bucket.
var ErrStranger = errors.New("its key is not in the bucket")

var keyFormat = codec.Format{Magic: "VRVK", Version: 1}

// NodeID names one process. It is a hash of the process's public key, so a
// claim in the journal is enough to authenticate its author.
type NodeID [16]byte

func (id NodeID) String() string { return hex.EncodeToString(id[:]) }

// Code implements codec.Value.
func (id *NodeID) Code(c *codec.Codec) { codec.Fixed(c, id[:]) }

// ParseKey gives the node that an object under Folder belongs to.
func ParseKey(key string) (NodeID, bool) {
	b, err := hex.DecodeString(strings.TrimPrefix(key, Folder))
	if err != nil || len(b) != len(NodeID{}) {
		return NodeID{}, false
	}
	return NodeID(b), key == Folder+NodeID(b).String()
}

type publicKey [ed25519.PublicKeySize]byte

func (k *publicKey) Code(c *codec.Codec) { codec.Fixed(c, k[:]) }

func (k publicKey) node() NodeID {
	sum := sha256.Sum256(k[:])
	return NodeID(sum[:])
}

// Endpoint is this process as its peers know it.
type Endpoint struct {
	ID     NodeID
	key    publicKey
	tls    *tls.Config
	bucket *objstore.Store
}

// NewEndpoint makes a key for this process.
func NewEndpoint(id cluster.ID, bucket *objstore.Store) (*Endpoint, error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("make peer key: %w", err)
	}
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, fmt.Errorf("make peer certificate: %w", err)
	}
	key := publicKey(public)
	return &Endpoint{ID: key.node(), key: key, bucket: bucket, tls: &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		// The protocol name is the greeting: other clusters fail the handshake.
		NextProtos: []string{"varve/1/" + id.String()},
		// There is no authority. Dial and Accept check the key that the
		// handshake proved, and nothing else in a certificate means anything.
		ClientAuth:             tls.RequireAnyClientCert,
		InsecureSkipVerify:     true,
		SessionTicketsDisabled: true,
	}}, nil
}

// Publish writes the public key, which admits this process to its peers.
func (e *Endpoint) Publish(ctx context.Context) error {
	return e.bucket.Put(ctx, Folder+e.ID.String(), objstore.NewBody(keyFormat.Seal(nil, &e.key)))
}

// Withdraw removes the public key.
func (e *Endpoint) Withdraw(ctx context.Context) error {
	return e.bucket.Delete(ctx, Folder+e.ID.String())
}

// Dial secures an outgoing connection, which must reach the wanted node. It
// closes the connection if it fails.
func (e *Endpoint) Dial(ctx context.Context, conn net.Conn, want NodeID) (*Link, error) {
	return e.secure(ctx, conn, tls.Client, func(key publicKey) error {
		if key.node() != want {
			return errors.New("another process answers at that address")
		}
		return nil
	})
}

// Accept secures an incoming connection, which must come from a member. It
// closes the connection if it fails.
func (e *Endpoint) Accept(ctx context.Context, conn net.Conn) (*Link, error) {
	return e.secure(ctx, conn, tls.Server, func(key publicKey) error {
		b, err := e.bucket.Read(ctx, Folder+key.node().String())
		var published publicKey
		if errors.Is(err, objstore.ErrNotFound) || err == nil && (keyFormat.Open(b, &published) != nil || published != key) {
			return ErrStranger
		}
		return err
	})
}

func (e *Endpoint) secure(ctx context.Context, raw net.Conn, side func(net.Conn, *tls.Config) *tls.Conn, admit func(publicKey) error) (*Link, error) {
	conn := side(raw, e.tls)
	key, err := e.handshake(ctx, conn)
	if err == nil {
		err = admit(key)
	}
	if err != nil {
		_ = raw.Close()
		return nil, err
	}
	return newLink(key.node(), conn), nil
}

func (e *Endpoint) handshake(ctx context.Context, conn *tls.Conn) (publicKey, error) {
	if err := conn.HandshakeContext(ctx); err != nil {
		return publicKey{}, fmt.Errorf("TLS handshake: %w", err)
	}
	state := conn.ConnectionState()
	key, ok := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey)
	if !ok || state.NegotiatedProtocol != e.tls.NextProtos[0] {
		return publicKey{}, errors.New("not a frontend of this cluster")
	}
	return publicKey(key), nil
}
