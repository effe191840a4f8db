// Package issuer is an OIDC provider for tests. It serves as an http.Handler, or
// with no socket as an http.RoundTripper.
package issuer

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
)

// Audience is that of every token, unless its claims say otherwise.
const Audience = "varve"

// Issuer signs tokens and publishes its key. At /token it grants client
// credentials: any client id becomes the subject, whatever its secret.
type Issuer struct {
	URL     string
	Fetches atomic.Int64 // of the key
	Down    atomic.Bool

	key atomic.Pointer[jose.JSONWebKey]
}

// New gives an Issuer that calls itself url.
func New(url string) *Issuer {
	i := &Issuer{URL: url}
	i.Rotate()
	return i
}

// Rotate replaces the key, and withdraws the old one.
func (i *Issuer) Rotate() {
	i.key.Store(&jose.JSONWebKey{Key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), KeyID: rand.Text(), Use: "sig"})
}

// Token signs a token for a subject. Claims replace the usual ones.
func (i *Issuer) Token(subject string, lifetime time.Duration, claims map[string]any) string {
	now := time.Now()
	all := map[string]any{"iss": i.URL, "aud": Audience, "sub": subject, "iat": now.Unix(), "exp": now.Add(lifetime).Unix()}
	maps.Copy(all, claims)
	signer := must(jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: i.key.Load()}, nil))
	return must(must(signer.Sign(must(json.Marshal(all)))).CompactSerialize())
}

func (i *Issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var document any
	switch r.URL.Path {
	case "/.well-known/openid-configuration":
		document = map[string]string{"issuer": i.URL, "jwks_uri": i.URL + "/keys"}
	case "/keys":
		i.Fetches.Add(1)
		document = map[string]any{"keys": []any{map[string]string{"kty": "of the future"}, i.key.Load().Public()}}
	case "/token":
		client, _, _ := r.BasicAuth()
		document = map[string]any{"access_token": i.Token(client, time.Hour, nil), "token_type": "Bearer", "expires_in": 3600}
	}
	if document == nil || i.Down.Load() {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(document) // The client has gone.
}

// RoundTrip implements http.RoundTripper.
func (i *Issuer) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	i.ServeHTTP(w, r)
	return w.Result(), nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
