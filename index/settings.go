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

// Policy is what a topic's settings come to. It follows this release's table of
// settings, so apply must never read it.
type Policy struct {
	RetentionMillis int64 // -1 keeps for ever
	RetentionBytes  int64 // of each partition; -1 is no limit
	MaxBatchBytes   int64
	// LogAppendTime replaces the producer's timestamps with the frontend's time.
	// Otherwise they may lie only so far behind and ahead of it.
	LogAppendTime                   bool
	MaxBehindMillis, MaxAheadMillis int64

	// Compacts keeps only the latest record of each key. A record is left alone for
	// MinLagMillis, and a tombstone stays for TombstoneMillis once it is the latest.
	// Compaction is due at DirtyRatio, or when a record has waited MaxLagMillis.
	Compacts                                    bool
	MinLagMillis, MaxLagMillis, TombstoneMillis int64
	DirtyRatio                                  float64

	deletes bool // cleanup.policy lets retention act
}

// Expires reports whether retention ever removes the topic's records.
func (p Policy) Expires() bool { return p.RetentionMillis >= 0 || p.RetentionBytes >= 0 }

// OnlyCompacts reports whether records leave the topic by compaction alone.
func (p Policy) OnlyCompacts() bool { return p.Compacts && !p.deletes }

// SettingSpec describes a setting that topics accept.
type SettingSpec struct {
	Name, Default string
	// Synonym is Kafka's name for the broker-wide default, if it has one.
	Synonym string
	Doc     string
	syntax
	// enter puts a value, in its normal form, in a policy. It is nil for a
	// setting that has no effect.
	enter func(p *Policy, value string)
}

// HasEffect is false for a setting that is accepted only because tools and
// applications set it by habit.
func (s SettingSpec) HasEffect() bool { return s.enter != nil }

const (
	unlimited = "9223372036854775807"

	aboutReplicas    = "No effect: the bucket keeps the copies."
	aboutSegments    = "No effect: partitions have no segment or index files of their own."
	aboutFlushing    = "No effect: a record is in shared storage before it is acknowledged."
	aboutRemote      = "No effect: every record is in the bucket, and local disk is a cache."
	aboutCompression = "No effect: batches are stored and served as their producer compressed them."
)

// SettingSpecs lists the settings that topics accept, by name.
var SettingSpecs = []SettingSpec{
	{"cleanup.policy", "delete", "log.cleanup.policy", "With delete, retention applies; with compact, only the latest record of each key is kept. An empty list keeps every record.",
		listOf(oneOf("compact", "delete").normalise), func(p *Policy, v string) {
			p.deletes, p.Compacts = slices.Contains(items(v), "delete"), slices.Contains(items(v), "compact")
		}},
	{"compression.gzip.level", "-1", "compression.gzip.level", aboutCompression, count(-1, 9), nil},
	{"compression.lz4.level", "9", "compression.lz4.level", aboutCompression, count(1, 17), nil},
	{"compression.type", "producer", "compression.type", aboutCompression, oneOf("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"), nil},
	{"compression.zstd.level", "3", "compression.zstd.level", aboutCompression, count(-131072, 22), nil},
	{"delete.retention.ms", "86400000", "log.cleaner.delete.retention.ms", "How long a tombstone stays after compaction has removed its key's earlier records.",
		millis(0), func(p *Policy, v string) { p.TombstoneMillis = integer(v) }},
	{"file.delete.delay.ms", "60000", "log.segment.delete.delay.ms", aboutSegments, millis(0), nil},
	{"flush.messages", unlimited, "log.flush.interval.messages", aboutFlushing, count(1, math.MaxInt64), nil},
	{"flush.ms", unlimited, "log.flush.interval.ms", aboutFlushing, millis(0), nil},
	{"follower.replication.throttled.replicas", "", "", aboutReplicas, listOf(replica), nil},
	{"index.interval.bytes", "4096", "log.index.interval.bytes", aboutSegments, byteCount(0, math.MaxInt32), nil},
	{"leader.replication.throttled.replicas", "", "", aboutReplicas, listOf(replica), nil},
	{"local.retention.bytes", "-2", "log.local.retention.bytes", aboutRemote, byteCount(-2, math.MaxInt64), nil},
	{"local.retention.ms", "-2", "log.local.retention.ms", aboutRemote, millis(-2), nil},
	{"max.compaction.lag.ms", unlimited, "log.cleaner.max.compaction.lag.ms", "How long a record may wait for compaction, whatever the dirty ratio.",
		millis(1), func(p *Policy, v string) { p.MaxLagMillis = integer(v) }},
	{"max.message.bytes", "1048588", "message.max.bytes", "The largest batch that a producer may send, as compressed; at most 64 MiB.",
		byteCount(0, MaxBatchSize), func(p *Policy, v string) { p.MaxBatchBytes = integer(v) }},
	{"message.timestamp.after.max.ms", "3600000", "log.message.timestamp.after.max.ms", "With CreateTime, how far a record's timestamp may lie in the future.",
		millis(0), func(p *Policy, v string) { p.MaxAheadMillis = integer(v) }},
	{"message.timestamp.before.max.ms", unlimited, "log.message.timestamp.before.max.ms", "With CreateTime, how far a record's timestamp may lie in the past.",
		millis(0), func(p *Policy, v string) { p.MaxBehindMillis = integer(v) }},
	{"message.timestamp.type", "CreateTime", "log.message.timestamp.type", "CreateTime keeps the producer's timestamps; LogAppendTime gives records the time at which a frontend took them.",
		oneOf("CreateTime", "LogAppendTime"), func(p *Policy, v string) { p.LogAppendTime = v == "LogAppendTime" }},
	{"min.cleanable.dirty.ratio", "0.5", "log.cleaner.min.cleanable.ratio", "The share of a partition's bytes, not yet compacted, at which compaction is due.",
		ratio(), func(p *Policy, v string) { p.DirtyRatio, _ = strconv.ParseFloat(v, 64) }},
	{"min.compaction.lag.ms", "0", "log.cleaner.min.compaction.lag.ms", "How long a record is safe from compaction.",
		millis(0), func(p *Policy, v string) { p.MinLagMillis = integer(v) }},
	{"min.insync.replicas", "1", "min.insync.replicas", aboutReplicas, count(1, math.MaxInt32), nil},
	{"preallocate", "false", "log.preallocate", aboutSegments, boolean(), nil},
	{"remote.copy.lag.bytes", "-1", "log.remote.copy.lag.bytes", aboutRemote, byteCount(-1, math.MaxInt64), nil},
	{"remote.copy.lag.ms", "0", "log.remote.copy.lag.ms", aboutRemote, millis(-1), nil},
	{"remote.log.copy.disable", "false", "", aboutRemote, boolean(), nil},
	{"remote.log.delete.on.disable", "false", "", aboutRemote, boolean(), nil},
	{"remote.storage.enable", "false", "", aboutRemote, boolean(), nil},
	{"retention.bytes", "-1", "log.retention.bytes", "The size down to which each partition's oldest records are deleted; -1 is no limit.",
		byteCount(-1, math.MaxInt64), func(p *Policy, v string) { p.RetentionBytes = integer(v) }},
	{"retention.ms", "-1", "log.retention.ms", "The age at which records are deleted; -1 keeps them for ever.",
		millis(-1), func(p *Policy, v string) { p.RetentionMillis = integer(v) }},
	{"segment.bytes", "1073741824", "log.segment.bytes", aboutSegments, byteCount(14, math.MaxInt32), nil}, // the least before Kafka 4
	{"segment.index.bytes", "10485760", "log.index.size.max.bytes", aboutSegments, byteCount(4, math.MaxInt32), nil},
	{"segment.jitter.ms", "0", "log.roll.jitter.ms", aboutSegments, millis(0), nil},
	{"segment.ms", "604800000", "log.roll.ms", aboutSegments, millis(1), nil},
	{"unclean.leader.election.enable", "false", "unclean.leader.election.enable", aboutReplicas, boolean(), nil},
}

// RefusedSettings gives the reason for each of Kafka's settings that topics do not accept.
var RefusedSettings = map[string]string{
	"errors.deadletterqueue.group.enable": "there are no share groups",
	"max.decompressed.message.bytes":      "the limit is fixed, at 64 MiB for a whole batch",
}

func findSetting(name string) (SettingSpec, error) {
	i, known := slices.BinarySearchFunc(SettingSpecs, name, func(spec SettingSpec, name string) int { return cmp.Compare(spec.Name, name) })
	if known {
		return SettingSpecs[i], nil
	}
	if reason, refused := RefusedSettings[name]; refused {
		return SettingSpec{}, fmt.Errorf("%w: %s is not supported: %s", ErrInvalidSetting, name, reason)
	}
	return SettingSpec{}, fmt.Errorf("%w: unknown name %.100q", ErrInvalidSetting, name)
}

// parse gives a value's normal form.
func (s SettingSpec) parse(value string) (string, error) {
	if len(value) > maxSettingBytes {
		return "", fmt.Errorf("%w: %s: %w", ErrInvalidSetting, s.Name, ErrSettingTooLong)
	}
	normal, err := s.normalise(strings.TrimSpace(value))
	if err != nil {
		return "", fmt.Errorf("%w: %s is %.100q: %w", ErrInvalidSetting, s.Name, value, err)
	}
	return normal, nil
}

// ParseSettings checks settings and puts them in the form that a Topic holds.
func ParseSettings(values map[string]string) ([]Setting, error) {
	var settings []Setting
	for _, name := range slices.Sorted(maps.Keys(values)) {
		change, err := SettingChange{Op: SetValue, Name: name, Value: values[name]}.Check()
		if err != nil {
			return nil, err
		}
		settings = append(settings, Setting{name, change.Value})
	}
	return settings, policyOf(settings).Check()
}

// Check says which settings contradict each other. Only proposers ask: should
// two changes race, min.compaction.lag.ms still holds.
func (p Policy) Check() error {
	if p.MinLagMillis > p.MaxLagMillis {
		return fmt.Errorf("%w: min.compaction.lag.ms is %d, above max.compaction.lag.ms at %d", ErrInvalidSetting, p.MinLagMillis, p.MaxLagMillis)
	}
	return nil
}

// policyOf passes over the names and values that only another release accepts.
func policyOf(settings []Setting) (p Policy) {
	for _, spec := range SettingSpecs {
		if !spec.HasEffect() {
			continue
		}
		value := spec.Default
		if i, set := searchSettings(settings, spec.Name); set {
			if normal, err := spec.parse(settings[i].Value); err == nil {
				value = normal
			} else if spec.Type == ListSetting {
				value = "" // a policy that this release does not know must delete nothing
			}
		}
		spec.enter(&p, value)
	}
	if !p.deletes {
		p.RetentionMillis, p.RetentionBytes = -1, -1
	}
	return p
}

func searchSettings(settings []Setting, name string) (i int, found bool) {
	i = slices.IndexFunc(settings, func(s Setting) bool { return s.Name == name })
	return i, i >= 0
}

// Setting gives the value of a setting, and whether it was set rather than left
// at its default.
func (t *Topic) Setting(spec SettingSpec) (value string, set bool) {
	if i, set := searchSettings(t.Settings, spec.Name); set {
		return t.Settings[i].Value, true
	}
	return spec.Default, false
}
