package credential

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"golang.org/x/sync/semaphore"
)

// ErrNoKeys means that the issuer's keys could not be had, so a token could not be checked.
var ErrNoKeys = errors.New("cannot fetch the token issuer's keys")

const (
	// Keys are fetched again after keysLifetime, or for a signature that none
	// of them made, but never within keysPause: strangers choose the signatures.
	keysLifetime = 5 * time.Minute
	keysPause    = 5 * time.Second
	fetchTimeout = 5 * time.Second

	maxDocumentBytes = 1 << 20
	maxKnownTokens   = 10_000
)

var algorithms = []string{oidc.RS256, oidc.RS384, oidc.RS512, oidc.ES256, oidc.ES384, oidc.ES512, oidc.PS256, oidc.PS384, oidc.PS512, oidc.EdDSA}

// IssuerConfig says whose tokens count.
type IssuerConfig struct {
	URL       string // the iss claim, where a final slash does not matter
	Audience  string // must be among the aud claim
	UserClaim string
	KeysURL   string // if empty, discovery at URL finds it
	// Transport is nil for the default.
	Transport http.RoundTripper
}

// Issuer checks tokens against the keys that an OIDC provider publishes.
type Issuer struct {
	cfg      IssuerConfig
	client   *http.Client
	fetching *semaphore.Weighted

	mu    sync.Mutex // guards the rest
	keys  *keySet
	known map[[sha256.Size]byte]verdict // by the token's hash; of these keys
}

// keySet is the outcome of a fetch. After a failure it keeps the keys from before.
type keySet struct {
	verifier *oidc.IDTokenVerifier // nil if there never were any
	at       time.Time
	err      error
}

type verdict struct {
	user    string
	expires time.Time
}

// NewIssuer fetches nothing yet, so that a frontend starts while its provider is down.
func NewIssuer(cfg IssuerConfig) (*Issuer, error) {
	cfg.URL = strings.TrimRight(cfg.URL, "/")
	source := cfg.KeysURL
	if source == "" {
		source = cfg.URL
	}
	if err := checkSource(source); err != nil {
		return nil, err
	}
	client := &http.Client{Transport: cfg.Transport, Timeout: fetchTimeout, CheckRedirect: func(r *http.Request, via []*http.Request) error {
		if len(via) > 3 {
			return errors.New("too many redirects")
		}
		return checkSource(r.URL.String())
	}}
	return &Issuer{cfg: cfg, client: client, fetching: semaphore.NewWeighted(1), keys: new(keySet), known: map[[sha256.Size]byte]verdict{}}, nil
}

// checkSource refuses a place from which forged keys could come.
func checkSource(address string) error {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.User != nil {
		return errors.New("want a URL such as https://login.example.com, with no user or password")
	}
	ip, _ := netip.ParseAddr(u.Hostname())
	if u.Scheme != "https" && (u.Scheme != "http" || !ip.IsLoopback() && u.Hostname() != "localhost") {
		return fmt.Errorf("keys must come over https, or from loopback, and %s is neither", address)
	}
	return nil
}

// Verify gives a token's user, and when it expires. A token that has passed before costs one hash.
func (i *Issuer) Verify(ctx context.Context, token string) (user string, expires time.Time, err error) {
	digest := sha256.Sum256([]byte(token))
	i.mu.Lock()
	keys, v := i.keys, i.known[digest]
	i.mu.Unlock()
	if time.Since(keys.at) >= keysLifetime {
		keys = i.refresh(ctx)
	} else if time.Now().Before(v.expires) {
		return v.user, v.expires, nil
	}
	if v, err = i.check(ctx, keys, token); err != nil {
		if fresh := i.refresh(ctx); fresh != keys {
			keys = fresh
			v, err = i.check(ctx, keys, token)
		}
	}
	if err != nil {
		return "", time.Time{}, err
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if len(i.known) >= maxKnownTokens {
		clear(i.known)
	}
	if i.keys == keys {
		i.known[digest] = v
	}
	return v.user, v.expires, nil
}

func (i *Issuer) check(ctx context.Context, keys *keySet, token string) (verdict, error) {
	if keys.verifier == nil {
		return verdict{}, errors.Join(keys.err, ctx.Err())
	}
	verified, err := keys.verifier.Verify(ctx, token)
	if _, expired := errors.AsType[*oidc.TokenExpiredError](err); expired {
		return verdict{}, invalidToken("it has expired, or has no expiry")
	} else if err != nil { // The library's words may quote the token.
		return verdict{}, invalidToken("it is not a JWT that the issuer has signed, or is not valid yet")
	}
	var claims map[string]any
	_ = verified.Claims(&claims) // If that fails, there is no user.
	user, _ := claims[i.cfg.UserClaim].(string)
	switch {
	case strings.TrimRight(verified.Issuer, "/") != i.cfg.URL:
		return verdict{}, invalidToken(fmt.Sprintf("its issuer is %.200q, not %q", verified.Issuer, i.cfg.URL))
	case !slices.Contains(verified.Audience, i.cfg.Audience):
		return verdict{}, invalidToken(fmt.Sprintf("its audience lacks %q", i.cfg.Audience))
	case user == "":
		return verdict{}, invalidToken(fmt.Sprintf("it has no %q claim to name a user", i.cfg.UserClaim))
	case i.cfg.UserClaim == "email" && claims["email_verified"] == false:
		return verdict{}, invalidToken("its email address is not verified")
	}
	return verdict{user, verified.Expiry}, nil
}

// invalidToken has RFC 6750's code, which clients look for.
func invalidToken(why string) error { return errors.New("invalid_token: " + why) }

// refresh gives the newest keys, and fetches them unless that was just tried.
func (i *Issuer) refresh(ctx context.Context) *keySet {
	err := i.fetching.Acquire(ctx, 1)
	if err == nil {
		defer i.fetching.Release(1)
	}
	i.mu.Lock()
	old := i.keys
	i.mu.Unlock()
	if err != nil || time.Since(old.at) < keysPause {
		return old
	}
	// Others wait for the outcome, so the caller's leaving must not spoil it.
	fresh := new(keySet)
	if fresh.verifier, err = i.fetchKeys(context.WithoutCancel(ctx)); err != nil {
		fresh.verifier, fresh.err = old.verifier, fmt.Errorf("%w: %w", ErrNoKeys, err)
	}
	fresh.at = time.Now()
	i.mu.Lock()
	defer i.mu.Unlock()
	i.keys = fresh
	clear(i.known)
	return fresh
}

func (i *Issuer) fetchKeys(ctx context.Context) (*oidc.IDTokenVerifier, error) {
	discovered := struct {
		KeysURL string `json:"jwks_uri"`
	}{i.cfg.KeysURL}
	if discovered.KeysURL == "" {
		if err := i.fetch(ctx, i.cfg.URL+"/.well-known/openid-configuration", &discovered); err != nil {
			return nil, err
		}
	}
	var published struct{ Keys []json.RawMessage }
	if err := i.fetch(ctx, discovered.KeysURL, &published); err != nil {
		return nil, err
	}
	keys := new(oidc.StaticKeySet)
	for _, text := range published.Keys {
		// A key of a kind that is not known here must not spoil the others.
		var key jose.JSONWebKey
		if key.UnmarshalJSON(text) == nil && key.IsPublic() && key.Use != "enc" {
			keys.PublicKeys = append(keys.PublicKeys, key.Key)
		}
	}
	if len(keys.PublicKeys) == 0 {
		return nil, fmt.Errorf("%s lists no key for signatures", discovered.KeysURL)
	}
	// check looks at the issuer and the audience itself, to say which is wrong.
	return oidc.NewVerifier(i.cfg.URL, keys, &oidc.Config{SupportedSigningAlgs: algorithms, SkipIssuerCheck: true, SkipClientIDCheck: true}), nil
}

func (i *Issuer) fetch(ctx context.Context, address string, document any) error {
	if err := checkSource(address); err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	request.Close = true // the next is minutes away
	reply, err := i.client.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %d", address, reply.StatusCode)
	}
	if err := json.NewDecoder(io.LimitReader(reply.Body, maxDocumentBytes)).Decode(document); err != nil {
		return fmt.Errorf("read %s: %w", address, err)
	}
	return nil
}
