package index

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
)

const throttled = "leader.replication.throttled.replicas"

func TestSettingsAsPeopleTypeThem(t *testing.T) {
	for typed, want := range map[string]string{
		"retention.ms=7d": "604800000", "retention.ms= 168H ": "604800000", "retention.ms=-1": "-1", "retention.ms=+5": "5",
		"retention.bytes=10GiB": "10737418240", "retention.bytes=9223372036854775807": "9223372036854775807",
		"max.message.bytes=2mb": "2000000", "message.timestamp.type=logappendtime": "LogAppendTime", "preallocate=TRUE": "true",
		"cleanup.policy=Delete, delete": "delete", "cleanup.policy=": "", throttled + "=0:1, 1:1": "0:1,1:1",
		"cleanup.policy=delete,COMPACT": "delete,compact", "min.cleanable.dirty.ratio=.50": "0.5",
	} {
		name, value, _ := strings.Cut(typed, "=")
		got, err := ParseSettings(map[string]string{name: value})
		must(t, err)
		equal(t, typed, got[0].Value, want)
	}
}

func TestBadSettingsNameTheCause(t *testing.T) {
	for typed, want := range map[string]string{
		"retention.ms=-2": "such as 7d", "retention.ms=": "such as 7d", "retention.ms=10GiB": "such as 7d",
		"retention.bytes=1.5": "such as 10MiB", "max.message.bytes=65MiB": "to 67108864", "min.insync.replicas=1k": "from 1",
		"cleanup.policy=delete,shred": "compact", "min.cleanable.dirty.ratio=NaN": "from 0 to 1", "retention=1": "unknown name",
		"preallocate=yes": "true or false", throttled + "=1": "partition:broker",
		throttled + "=" + strings.Repeat("0:1,", 9000): "32,767",
	} {
		name, value, _ := strings.Cut(typed, "=")
		_, err := ParseSettings(map[string]string{name: value})
		if !errors.Is(err, ErrInvalidSetting) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50s: got %v, want %q", typed, err, want)
		}
	}
}

// FuzzSetting also finds a table that is out of order, or a default that is not normal.
func FuzzSetting(f *testing.F) {
	for i, spec := range SettingSpecs {
		got, err := ParseSettings(map[string]string{spec.Name: spec.Default})
		must(f, err)
		equal(f, spec.Name, got[0].Value, spec.Default)
		f.Add(uint8(i), "1.5d")
	}
	f.Fuzz(func(t *testing.T, i uint8, typed string) {
		spec := SettingSpecs[int(i)%len(SettingSpecs)]
		if normal, err := spec.parse(typed); err == nil {
			again, err := spec.parse(normal)
			must(t, err)
			equal(t, "the normal form's normal form", again, normal)
		}
	})
}

func TestAlterSettingsAppliesWhatThisReleaseDoesNotKnow(t *testing.T) {
	f := newFixture(t)
	before := f.createTopic("t", 1)
	must(t, do(f, &AlterSettings{ID: before.ID, Changes: []SettingChange{
		{Op: AppendItems, Name: "z.future", Value: "b,c", Default: "a,b"},
		{Op: SetValue, Name: "retention.ms", Value: "5"},
	}}).Refusal.Err())
	equal(t, "settings", fmt.Sprint(f.Topic("t").Settings), "[{retention.ms 5} {z.future a,b,c}]")
	equal(t, "retention", f.Topic("t").Policy.RetentionMillis, 5)
	equal(t, "settings of the topic as it was shown", len(before.Settings), 0)

	for _, policy := range []string{"", "future"} {
		do(f, &AlterSettings{ID: before.ID, Changes: []SettingChange{{Name: "cleanup.policy", Value: policy}}})
		equal(t, "expires under the policy "+policy, f.Topic("t").Policy.Expires(), false)
	}
}

func TestAlterSettingsIsAllOrNothing(t *testing.T) {
	f := newFixture(t)
	id := f.createTopic("t", 1).ID
	good := SettingChange{Name: "retention.ms", Value: "5"}
	long := SettingChange{Op: AppendItems, Name: throttled, Value: "0:1", Default: strings.Repeat("1", maxSettingBytes)}
	for want, command := range map[Refusal]*AlterSettings{
		ErrUnknownTopic:   {ID: id + 1, Changes: []SettingChange{good}},
		ErrMalformed:      {ID: id, Changes: []SettingChange{good, {Op: SubtractItems + 1}}},
		ErrSettingTooLong: {ID: id, Changes: []SettingChange{good, long}},
	} {
		equal(t, "refusal", do(f, command).Refusal, want)
	}
	equal(t, "settings", len(f.Topic("t").Settings), 0)
}

func TestGrowTopicKeepsWhatItHas(t *testing.T) {
	f := newFixture(t)
	topic := f.createTopic("t", 1)
	f.commit(plain(topic.Partition(0)))
	for total, want := range map[int32]Refusal{2: 0, 1: ErrNoNewPartitions, math.MinInt32: ErrNoNewPartitions, math.MaxInt32: ErrTooManyPartitions} {
		equal(t, "refusal", do(f, &GrowTopic{topic.ID, total}).Refusal, want)
	}
	_, placed := f.commit(plain(topic.Partition(0)), plain(topic.Partition(1)), plain(topic.Partition(2)))
	equal(t, "placements", [3]Placement(placed), [3]Placement{{Offset: 10}, {}, {Refusal: ErrUnknownPartition}})
	f.checkConsistent()
}
