package index

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"varve/protocol/quantity"
)

// SettingType is the kind of value that a setting holds.
type SettingType uint8

// The types, which are those that Kafka gives the same settings.
const (
	BoolSetting SettingType = iota
	StringSetting
	Int32Setting
	Int64Setting
	ListSetting
	DoubleSetting
)

// syntax is the values that a setting takes.
type syntax struct {
	Type SettingType
	// normalise turns what a person typed into what Kafka's clients can parse.
	normalise func(text string) (string, error)
}

func count(least, most int64) syntax {
	return number(least, most, "", func(string) (int64, error) { return 0, strconv.ErrSyntax })
}

func byteCount(least, most int64) syntax {
	return number(least, most, ", or a size such as 10MiB", quantity.ParseSize)
}

func millis(least int64) syntax {
	return number(least, math.MaxInt64, ", or a duration such as 7d", func(text string) (int64, error) {
		d, err := quantity.ParseDuration(text)
		return d.Milliseconds(), err
	})
}

// number takes plain digits, or else whatever withUnit does.
func number(least, most int64, hint string, withUnit func(string) (int64, error)) syntax {
	kind := Int32Setting
	if most > math.MaxInt32 {
		kind = Int64Setting
	}
	return syntax{kind, func(text string) (string, error) {
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil && strings.Trim(text, "0123456789.") != "" {
			n, err = withUnit(text)
		}
		if err != nil || n < least || n > most {
			return "", fmt.Errorf("want a whole number from %d to %d%s", least, most, hint)
		}
		return strconv.FormatInt(n, 10), nil
	}}
}

// integer reads a number's normal form.
func integer(normal string) int64 {
	n, _ := strconv.ParseInt(normal, 10, 64)
	return n
}

func oneOf(allowed ...string) syntax {
	return syntax{StringSetting, func(text string) (string, error) {
		for _, value := range allowed {
			if strings.EqualFold(text, value) {
				return value, nil
			}
		}
		return "", fmt.Errorf("want %s", strings.Join(allowed, " or "))
	}}
}

func boolean() syntax { return syntax{BoolSetting, oneOf("true", "false").normalise} }

func listOf(normaliseItem func(string) (string, error)) syntax {
	return syntax{ListSetting, func(text string) (_ string, err error) {
		list := items(text)
		for i := range list {
			if list[i], err = normaliseItem(strings.TrimSpace(list[i])); err != nil {
				return "", err
			}
		}
		return joinItems(list, nil), nil
	}}
}

func ratio() syntax {
	return syntax{DoubleSetting, func(text string) (string, error) {
		if r, err := strconv.ParseFloat(text, 64); err == nil && r >= 0 && r <= 1 {
			return strconv.FormatFloat(r, 'f', -1, 64), nil
		}
		return "", errors.New("want a number from 0 to 1, such as 0.5")
	}}
}

var replicaPattern = regexp.MustCompile(`^(\*|\d+:\d+)$`)

func replica(text string) (string, error) {
	if !replicaPattern.MatchString(text) {
		return "", errors.New("want a list of partition:broker, or *")
	}
	return text, nil
}
