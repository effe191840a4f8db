package index

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"varve/storage/codec"
)

// MaxBatchSize is the most that max.message.bytes may be.
const MaxBatchSize = 64 << 20

// ErrInvalidSetting means that a topic setting has an unknown name or a bad value.
var ErrInvalidSetting = errors.New("invalid topic setting")

// Setting is one of a topic's settings, in Kafka's spelling.
type Setting struct{ Name, Value string }

// Code implements codec.Value.
func (s *Setting) Code(c *codec.Codec) {
	codec.String(c, &s.Name)
	codec.String(c, &s.Value)
}

// Policy is what a topic's settings come to.
type Policy struct {
	RetentionMillis int64 // -1 keeps for ever
	RetentionBytes  int64 // of each partition; -1 is no limit
	MaxBatchBytes   int64
}

// Expires reports whether retention ever removes the topic's records.
func (p Policy) Expires() bool { return p.RetentionMillis >= 0 || p.RetentionBytes >= 0 }

// SettingSpec describes a setting that topics accept.
type SettingSpec struct {
	Name, Default string
	// parse checks a value and enters it in a policy.
	parse func(value string, into *Policy) error
}

// SettingSpecs lists the settings that topics accept, by name.
var SettingSpecs = []SettingSpec{
	{"cleanup.policy", "delete", oneOf("delete")},
	{"max.message.bytes", "1048588", number(0, MaxBatchSize, func(p *Policy) *int64 { return &p.MaxBatchBytes })},
	// Tools set this by habit. The store replicates, so it has no effect.
	{"min.insync.replicas", "1", number(1, math.MaxInt32, nil)},
	{"retention.bytes", "-1", number(-1, math.MaxInt64, func(p *Policy) *int64 { return &p.RetentionBytes })},
	{"retention.ms", "-1", number(-1, math.MaxInt64, func(p *Policy) *int64 { return &p.RetentionMillis })},
}

func number(least, most int64, field func(*Policy) *int64) func(string, *Policy) error {
	return func(value string, into *Policy) error {
		n, err := strconv.ParseInt(value, 10, 64)
		if err != nil || n < least || n > most {
			return fmt.Errorf("want a whole number from %d to %d", least, most)
		}
		if field != nil {
			*field(into) = n
		}
		return nil
	}
}

func oneOf(allowed ...string) func(string, *Policy) error {
	return func(value string, _ *Policy) error {
		if !slices.Contains(allowed, value) {
			return fmt.Errorf("want %s", strings.Join(allowed, " or "))
		}
		return nil
	}
}

func (s Setting) enter(into *Policy) error {
	i, known := slices.BinarySearchFunc(SettingSpecs, s.Name, func(spec SettingSpec, name string) int { return cmp.Compare(spec.Name, name) })
	if !known {
		return fmt.Errorf("%w: unknown name %q", ErrInvalidSetting, s.Name)
	}
	if err := SettingSpecs[i].parse(s.Value, into); err != nil {
		return fmt.Errorf("%w: %s is %q: %w", ErrInvalidSetting, s.Name, s.Value, err)
	}
	return nil
}

// ParseSettings checks settings and puts them in the form that a Topic holds.
func ParseSettings(values map[string]string) ([]Setting, error) {
	var settings []Setting
	for _, name := range slices.Sorted(maps.Keys(values)) {
		s := Setting{name, strings.TrimSpace(values[name])}
		if err := s.enter(new(Policy)); err != nil {
			return nil, err
		}
		settings = append(settings, s)
	}
	return settings, nil
}

// policyOf passes over bad values, which no proposer of this release sends.
func policyOf(settings []Setting) (p Policy) {
	for _, spec := range SettingSpecs {
		_ = spec.parse(spec.Default, &p)
	}
	for _, s := range settings {
		_ = s.enter(&p)
	}
	return p
}

// Setting gives the value of a setting, and whether it was set rather than left
// at its default.
func (t *Topic) Setting(spec SettingSpec) (value string, set bool) {
	for _, s := range t.Settings {
		if s.Name == spec.Name {
			return s.Value, true
		}
	}
	return spec.Default, false
}
