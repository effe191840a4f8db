package index

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"varve/storage/codec"
)

// maxSettingBytes is the longest string that every version of Kafka's protocol can carry.
const maxSettingBytes = math.MaxInt16

// SettingOp is what a change does. The values are part of the journal's format.
type SettingOp uint8

// The operations. The last two are for lists.
const (
	SetValue SettingOp = iota
	DeleteValue
	AppendItems
	SubtractItems
)

// SettingChange changes one setting.
type SettingChange struct {
	Op          SettingOp
	Name, Value string
	// Default is the list to start from if the setting is not set. It travels
	// with the change, so that releases with different defaults apply it alike.
	Default string
}

// Code implements codec.Value.
func (s *SettingChange) Code(c *codec.Codec) {
	codec.Uint(c, &s.Op)
	codec.String(c, &s.Name)
	codec.String(c, &s.Value)
	codec.String(c, &s.Default)
}

// Check gives the change as it is to be proposed, or says what is wrong with it.
func (s SettingChange) Check() (SettingChange, error) {
	spec, err := findSetting(s.Name)
	if s.Op == DeleteValue && (err == nil || RefusedSettings[s.Name] != "") {
		return SettingChange{Op: DeleteValue, Name: s.Name}, nil
	}
	if err != nil {
		return s, err
	}
	if s.Op != SetValue {
		if spec.Type != ListSetting {
			return s, fmt.Errorf("%w: %s is not a list, so it can only be set or deleted", ErrInvalidSetting, s.Name)
		}
		s.Default = spec.Default
	}
	s.Value, err = spec.parse(s.Value)
	return s, err
}

// AlterSettings makes all of its changes or none. It carries changes rather
// than their outcome, so that those made meanwhile through another frontend
// still hold. The proposer has checked each.
type AlterSettings struct {
	ID      TopicID
	Reset   bool // first return every setting to its default
	Changes []SettingChange
}

// Code implements codec.Value.
func (m *AlterSettings) Code(c *codec.Codec) {
	m.ID.Code(c)
	codec.Bool(c, &m.Reset)
	codec.List(c, &m.Changes)
}

func (*AlterSettings) tag() tag { return alterSettingsTag }

func (m *AlterSettings) apply(a *applier) *Outcome {
	t := a.topics.get(m.ID)
	if t == nil {
		return &Outcome{ErrUnknownTopic}
	}
	altered, refusal := m.Preview(t)
	if refusal == 0 {
		a.putTopic(altered)
	}
	return &Outcome{refusal}
}

// Preview gives what the command would make of a topic.
func (m *AlterSettings) Preview(t *Topic) (*Topic, Refusal) {
	var settings []Setting
	if !m.Reset {
		settings = slices.Clone(t.Settings)
	}
	for _, change := range m.Changes {
		value := change.Default
		if i, set := searchSettings(settings, change.Name); set {
			value = settings[i].Value
			settings = slices.Delete(settings, i, i+1)
		}
		switch change.Op {
		case DeleteValue:
			continue
		case SetValue:
			value = change.Value
		case AppendItems:
			value = joinItems(append(items(value), items(change.Value)...), nil)
		case SubtractItems:
			value = joinItems(items(value), items(change.Value))
		default:
			return nil, ErrMalformed
		}
		if len(value) > maxSettingBytes {
			return nil, ErrSettingTooLong
		}
		settings = append(settings, Setting{change.Name, value})
	}
	slices.SortStableFunc(settings, func(a, b Setting) int { return cmp.Compare(a.Name, b.Name) })
	altered := *t
	altered.Settings, altered.Policy = settings, policyOf(settings)
	return &altered, 0
}

func items(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
}

// joinItems makes a list that has each item once, and none of the unwanted.
func joinItems(all, unwanted []string) string {
	skip := map[string]bool{}
	for _, item := range unwanted {
		skip[item] = true
	}
	var kept []string
	for _, item := range all {
		if !skip[item] {
			kept, skip[item] = append(kept, item), true
		}
	}
	return strings.Join(kept, ",")
}

// GrowTopic adds partitions to a topic, until it has Total.
type GrowTopic struct {
	ID    TopicID
	Total int32
}

// Code implements codec.Value.
func (g *GrowTopic) Code(c *codec.Codec) {
	g.ID.Code(c)
	codec.Int(c, &g.Total)
}

func (*GrowTopic) tag() tag { return growTopicTag }

func (g *GrowTopic) apply(a *applier) *Outcome {
	t := a.topics.get(g.ID)
	switch {
	case t == nil:
		return &Outcome{ErrUnknownTopic}
	case g.Total <= t.Partitions:
		return &Outcome{ErrNoNewPartitions}
	case len(a.partitions.rows)+int(g.Total-t.Partitions) > MaxPartitions:
		return &Outcome{ErrTooManyPartitions}
	}
	grown := *t
	grown.Partitions = g.Total
	a.putTopic(&grown)
	return &Outcome{}
}
