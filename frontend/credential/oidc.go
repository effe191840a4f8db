package credential

import "errors"

// ErrNoKeys means that the issuer's keys could not be had, so a token could not be checked.
var ErrNoKeys = errors.New("cannot fetch the token issuer's keys")
