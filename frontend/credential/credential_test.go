package credential

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"varve/index"
	"varve/test/issuer"
)

// The exchange is RFC 7677's.
func TestScramFollowsTheRFC(t *testing.T) {
	const nonce = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0"
	salt, _ := base64.StdEncoding.DecodeString("W22ZaJ0SNY7soEsUEjb6gQ==")
	for secret, want := range map[string]string{"pencil": "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=", "pen": ""} {
		v, err := derive(index.SHA256, 4096, salt, secret)
		s, startErr := StartScram([]byte("n,,n=user,r=rOprNGfwEbeRWgbNEkqO"))
		if err := errors.Join(err, startErr); err != nil {
			t.Fatal(err)
		}
		s.Challenge(&v)
		s.transcript, s.nonce = strings.Replace(s.transcript, s.nonce, nonce, 1), nonce
		reply, proved := s.Verify([]byte("c=biws,r=" + nonce + ",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="))
		if string(reply) != want || proved != (want != "") {
			t.Errorf("%q gave %q, %v; want %q", secret, reply, proved, want)
		}
	}
}

func TestDecoysLookLikeMostUsers(t *testing.T) {
	user := func(iterations int32, salt string) *index.User {
		return &index.User{Verifiers: []index.Verifier{{Hash: index.SHA256, Iterations: iterations, Salt: []byte(salt)}}}
	}
	d := NewDecoys(map[index.Name]*index.User{"a": user(8192, "0abc9"), "b": user(8192, "zzzzz"), "c": user(4096, "\xff")}, [32]byte{1})
	if got, want := shapeOf(d.VerifierOf("ghost", nil, index.SHA256)), (shape{8192, 5, true}); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func FuzzSASL(f *testing.F) {
	f.Add([]byte("n,a=u=2C,n=u=2C,r=abc"), []byte("c=biws,r=abc,p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="))
	f.Add([]byte("\x00user\x00password"), []byte{})
	f.Add([]byte("n,a=u,\x01host=h\x01auth=Bearer t\x01\x01"), []byte{})
	decoy := NewDecoys(nil, [32]byte{}).VerifierOf("u", nil, index.SHA256)
	f.Fuzz(func(t *testing.T, first, last []byte) {
		if user, secret, err := ParsePlain(first); err == nil && !strings.HasSuffix(string(first), "\x00"+user+"\x00"+secret) {
			t.Fatalf("got %q and %q", user, secret)
		}
		if _, token, err := ParseBearer(first); err == nil && !strings.Contains(string(first), token) {
			t.Fatalf("got the token %q", token)
		}
		if s, err := StartScram(first); err == nil {
			s.Challenge(decoy)
			if _, proved := s.Verify([]byte(strings.Replace(string(last), "r=abc", "r="+s.nonce, 1))); proved {
				t.Fatal("a decoy's password was proved")
			}
		}
	})
}

func withIssuer(t *testing.T, test func(t *testing.T, provider *issuer.Issuer, verify func(token string) string)) {
	synctest.Test(t, func(t *testing.T) {
		provider := issuer.New("https://login.example")
		i, err := NewIssuer(IssuerConfig{URL: provider.URL + "/", Audience: issuer.Audience, UserClaim: "email", Transport: provider})
		if err != nil {
			t.Fatal(err)
		}
		test(t, provider, func(token string) string {
			user, _, err := i.Verify(t.Context(), token)
			return fmt.Sprint(user, " ", err)
		})
	})
}

func has(t *testing.T, got, want string) {
	if t.Helper(); !strings.Contains(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTokensAreCheckedInFull(t *testing.T) {
	withIssuer(t, func(t *testing.T, provider *issuer.Issuer, verify func(string) string) {
		with := func(claim string, value any) string {
			return provider.Token("1", time.Minute, map[string]any{"email": "a@example.com", claim: value})
		}
		good := with("aud", []string{"other", issuer.Audience})
		unsigned := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + strings.Split(good, ".")[1] + "."
		for token, want := range map[string]string{
			good: "a@example.com <nil>", unsigned: "not a JWT", "opaque": "not a JWT",
			issuer.New(provider.URL).Token("1", time.Minute, nil): "not a JWT",
			with("aud", "other"):                          "audience",
			with("iss", "https://other.example"):          "issuer is",
			with("email", 7):                              `no "email" claim`,
			with("email_verified", false):                 "not verified",
			with("exp", 0):                                "expired",
			with("nbf", time.Now().Add(time.Hour).Unix()): "not valid yet",
		} {
			has(t, verify(token), want)
		}
		if fetches := provider.Fetches.Load(); fetches != 1 {
			t.Errorf("bad tokens caused %d fetches, want 1", fetches)
		}
		time.Sleep(time.Minute + time.Second)
		has(t, verify(good), "expired")
	})
}

func TestKeysFollowTheIssuer(t *testing.T) {
	withIssuer(t, func(t *testing.T, provider *issuer.Issuer, verify func(string) string) {
		token := func() string { return provider.Token("1", time.Hour, map[string]any{"email": "a"}) }
		old := token()
		provider.Down.Store(true)
		has(t, verify(old), ErrNoKeys.Error())
		provider.Down.Store(false)
		time.Sleep(keysPause)
		has(t, verify(old), "a <nil>")

		provider.Down.Store(true)
		time.Sleep(keysLifetime)
		has(t, verify(old), "a <nil>")
		provider.Down.Store(false)
		provider.Rotate()
		time.Sleep(keysPause)
		newer := token()
		has(t, verify(newer), "a <nil>")
		has(t, verify(old), "not a JWT")

		provider.Rotate()
		time.Sleep(keysLifetime)
		has(t, verify(newer), "not a JWT")
	})
}

func TestKeysNeverComeInTheClear(t *testing.T) {
	for source, safe := range map[string]bool{
		"https://a.example": true, "http://127.0.0.1:1": true, "http://localhost": true, "http://a.example": false, "a.example": false, "https://u:p@a.example": false,
	} {
		if err := checkSource(source); (err == nil) != safe {
			t.Errorf("%s gave %v", source, err)
		}
	}
}
