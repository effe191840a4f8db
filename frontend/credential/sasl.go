package credential

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"strings"

	"varve/index"
)

var errActingAs = fmt.Errorf("%w: the authorisation id must be empty, or the user's own name", ErrMalformed)

// ParsePlain reads the one message of PLAIN (RFC 4616).
func ParsePlain(message []byte) (user, password string, err error) {
	parts := strings.SplitN(string(message), "\x00", 4)
	switch {
	case len(parts) != 3:
		return "", "", fmt.Errorf("%w: PLAIN has three parts", ErrMalformed)
	case parts[0] != "" && parts[0] != parts[1]:
		return "", "", errActingAs
	}
	return parts[1], parts[2], nil
}

// ParseBearer reads the first message of OAUTHBEARER (RFC 7628). Extensions are
// ignored. actAs, unless empty, must turn out to be the token's user.
func ParseBearer(message []byte) (actAs, token string, err error) {
	actAs, rest, err := cutHeader(string(message))
	if err != nil {
		return "", "", err
	}
	for pair := range strings.SplitSeq(rest, "\x01") {
		if value, found := strings.CutPrefix(pair, "auth="); found {
			if scheme, token, _ := strings.Cut(value, " "); strings.EqualFold(scheme, "Bearer") {
				return actAs, strings.TrimSpace(token), nil
			}
		}
	}
	return "", "", fmt.Errorf("%w: it has no bearer token", ErrMalformed)
}

// cutHeader takes off the GS2 header (RFC 5801), which both SCRAM and OAUTHBEARER start with.
func cutHeader(message string) (actAs, rest string, err error) {
	parts := strings.SplitN(message, ",", 3)
	switch {
	case len(parts) < 3 || parts[0] != "n" && parts[0] != "y":
		return "", "", fmt.Errorf(`%w: it must start with "n,", as channel binding is not offered`, ErrMalformed)
	case parts[1] == "":
		return "", parts[2], nil
	}
	actAs, err = parseName("a=", parts[1])
	return actAs, parts[2], err
}

var unescape = strings.NewReplacer("=2C", ",", "=3D", "=")

func parseName(prefix, field string) (string, error) {
	name, found := strings.CutPrefix(field, prefix)
	if !found || strings.Count(name, "=") != strings.Count(name, "=2C")+strings.Count(name, "=3D") {
		return "", fmt.Errorf("%w: want %s and a name, in which = is written =3D", ErrMalformed, prefix)
	}
	return unescape.Replace(name), nil
}

// Scram is the server's side of one SCRAM exchange (RFC 5802). Call Challenge, then Verify.
type Scram struct {
	User string

	header, nonce string
	transcript    string // the messages so far, which both sides sign
	verifier      *index.Verifier
}

// StartScram reads the client's first message.
func StartScram(message []byte) (*Scram, error) {
	first := string(message)
	actAs, bare, err := cutHeader(first)
	if err != nil {
		return nil, err
	}
	s := &Scram{header: first[:len(first)-len(bare)], transcript: bare}
	name, rest, _ := strings.Cut(bare, ",")
	if s.User, err = parseName("n=", name); err != nil {
		return nil, err
	}
	nonce, _, _ := strings.Cut(rest, ",")
	switch s.nonce = strings.TrimPrefix(nonce, "r="); {
	case s.nonce == "" || s.nonce == nonce:
		return nil, fmt.Errorf("%w: it has no nonce", ErrMalformed)
	case actAs != "" && actAs != s.User:
		return nil, errActingAs
	}
	return s, nil
}

// Challenge gives the server's first message.
func (s *Scram) Challenge(v *index.Verifier) []byte {
	s.verifier, s.nonce = v, s.nonce+rand.Text()
	challenge := fmt.Sprintf("r=%s,s=%s,i=%d", s.nonce, base64.StdEncoding.EncodeToString(v.Salt), v.Iterations)
	s.transcript += "," + challenge
	return []byte(challenge)
}

// Verify reads the client's last message and, if it proves the password, gives the server's.
func (s *Scram) Verify(message []byte) (reply []byte, proved bool) {
	signed, encoded, _ := strings.Cut(string(message), ",p=")
	binding, rest, _ := strings.Cut(signed, ",r=")
	nonce, _, _ := strings.Cut(rest, ",")
	proof, err := base64.StdEncoding.DecodeString(encoded)
	v := s.verifier
	// Before 2.6.1, librdkafka puts its own nonce in front a second time. Kafka
	// allows that, and SCRAM libraries do not, which is why none is used here.
	if err != nil || len(proof) != v.Hash.Size() || !strings.HasSuffix(nonce, s.nonce) ||
		binding != "c="+base64.StdEncoding.EncodeToString([]byte(s.header)) {
		return nil, false
	}
	transcript := s.transcript + "," + signed
	subtle.XORBytes(proof, proof, mac(v.Hash, v.StoredKey, transcript))
	if !hmac.Equal(sum(v.Hash, proof), v.StoredKey) {
		return nil, false
	}
	return base64.StdEncoding.AppendEncode([]byte("v="), mac(v.Hash, v.ServerKey, transcript)), true
}
