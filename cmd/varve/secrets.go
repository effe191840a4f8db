package main

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const hidden = "***"

var (
	userInfo = regexp.MustCompile(`(?s)//.*@|^[^\s:@/=]+:[^\s@]+@`)
	// namedSecret is a setting such as --pass=x, sasl.password=x or AWS_SECRET_ACCESS_KEY=x.
	namedSecret = regexp.MustCompile(`(?is)((?:pass|secret|token)[\w.-]*=).+`)
	parameter   = regexp.MustCompile(`[?&][^?&]+`)
	// placeParameter only says where a store is, which its errors need.
	placeParameter = regexp.MustCompile(`(?i)^.(endpoint|region|tls)=`)
)

// withoutSecrets is a word that someone typed, less what may be a secret in it.
func withoutSecrets(word string) string {
	if strings.Contains(word, "PRIVATE KEY-----") {
		return hidden
	}
	word = userInfo.ReplaceAllStringFunc(word, func(found string) string {
		if strings.HasPrefix(found, "//") {
			return "//" + hidden + "@"
		}
		return hidden + "@"
	})
	if strings.Contains(word, "//") {
		word = parameter.ReplaceAllStringFunc(word, func(found string) string {
			if placeParameter.MatchString(found) {
				return found
			}
			return found[:1] + hidden
		})
	}
	return namedSecret.ReplaceAllString(word, "${1}"+hidden)
}

// hideSecrets takes them out of the error that ends the program. Flags that are meant
// for secrets never quote them, but any other flag, and the flag library, quotes a
// value that it refuses, and people paste a URL or a key into the wrong place.
func hideSecrets(message string, args, environment []string) string {
	var words []string
	for _, arg := range args {
		_, value, _ := strings.Cut(arg, "=")
		if words = append(words, arg); strings.HasPrefix(arg, "-") {
			words = append(words, value)
		}
	}
	for _, variable := range environment {
		if name, value, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "VARVE_") {
			words = append(words, value)
		}
	}
	for _, word := range words {
		// A list is refused an item at a time, and an address for its port.
		_, port, _ := strings.Cut(word, ":")
		for _, typed := range append([]string{word, strings.TrimSpace(word), port}, strings.Fields(strings.ReplaceAll(word, ",", " "))...) {
			if safe := withoutSecrets(typed); safe != typed {
				message = strings.NewReplacer(strconv.Quote(typed), strconv.Quote(safe), typed, safe).Replace(message)
			}
		}
	}
	return message
}

// explainFlagError leaves out what follows an unknown letter, as in -pPASSWORD.
func explainFlagError(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() != "" {
		err = fmt.Errorf("unknown flag: -%.1s", unknown.GetSpecifiedShortnames())
	}
	return fmt.Errorf("%w (see '%s --help')", err, cmd.CommandPath())
}
