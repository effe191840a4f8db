//go:build e2e

package differential

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// uncompared are the fields that describe the installation or are meant for people.
var uncompared = []string{
	"Version", "UnknownTags", "ErrorMessage", "ErrorRecords", "Documentation", "Host", "Port", "ClientHost", "ClusterID",
}

// identifying are the fields that tell a list's elements apart. Their order means nothing.
var identifying = []string{"Partition", "Topic", "TopicID", "Group", "MemberID", "Name", "ResourceName", "Key", "TransactionalID", "ProducerID"}

// difference is a step whose answers differ.
type difference struct {
	step string
	// Each side is summed up by the error codes that differ, or "closed", or
	// failing those by the names of the fields that differ.
	kafka, varve []string
	lines        []string
}

func compare(kafka, varve *script) (found []difference) {
	for i := range min(len(kafka.steps), len(varve.steps)) {
		theirs, ours := kafka.steps[i], varve.steps[i]
		d := difference{step: theirs.name}
		for j := range min(len(theirs.answers), len(ours.answers)) {
			d.add(j, kafka.flatten(theirs.answers[j]), varve.flatten(ours.answers[j]))
		}
		if len(theirs.answers) != len(ours.answers) {
			d.lines = append(d.lines, fmt.Sprintf("Kafka gave %d answers, Varve %d", len(theirs.answers), len(ours.answers)))
		}
		if d.lines != nil {
			found = append(found, d)
		}
	}
	return found
}

// add enters one pair of answers. The first pair that differs gives the
// summary, since later ones follow from it.
func (d *difference) add(n int, kafka, varve fields) {
	var codes [2][]string
	var names []string
	both := maps.Clone(kafka)
	maps.Copy(both, varve)
	for _, path := range slices.Sorted(maps.Keys(both)) {
		theirs, ours := cmp.Or(kafka[path], "absent"), cmp.Or(varve[path], "absent")
		if theirs == ours {
			continue
		}
		d.lines = append(d.lines, fmt.Sprintf("answer %d%s: Kafka %s, Varve %s", n+1, path, theirs, ours))
		name := path[strings.LastIndexByte(path, '.')+1:]
		if names = append(names, name); name == "ErrorCode" || name == "connection" {
			codes[0], codes[1] = append(codes[0], theirs), append(codes[1], ours)
		}
	}
	if d.kafka != nil {
		return
	}
	if codes[0] == nil {
		codes = [2][]string{names, names}
	}
	d.kafka, d.varve = distinct(codes[0]), distinct(codes[1])
}

func distinct(words []string) []string {
	words = slices.Compact(slices.Sorted(slices.Values(words)))
	if len(words) > 1 {
		words = slices.DeleteFunc(words, func(word string) bool { return word == "absent" })
	}
	return words
}

// fields holds an answer by paths such as ".Topics[a].Partitions[0].ErrorCode".
type fields map[string]string

func (s *script) flatten(answer kmsg.Response) fields {
	if answer == nil {
		return fields{".connection": "closed"}
	}
	into := fields{}
	s.walk(into, "", "", reflect.ValueOf(answer))
	if s.verdictsOnly {
		into.keepVerdicts()
	}
	return into
}

// keepVerdicts leaves the refusals, the authorized operations and the names that are shown.
func (f fields) keepVerdicts() {
	maps.DeleteFunc(f, func(path, value string) bool {
		name := path[strings.LastIndexByte(path, '.')+1:]
		return !strings.HasSuffix(value, "_AUTHORIZATION_FAILED") && !strings.HasSuffix(name, "AuthorizedOperations") && name != "Topic" && name != "TransactionalID"
	})
}

func (s *script) walk(into fields, path, name string, v reflect.Value) {
	switch {
	case v.Kind() == reflect.Pointer && !v.IsNil():
		s.walk(into, path, name, v.Elem())
	case name == "RecordBatches":
		s.walk(into, path, "", reflect.ValueOf(decodeBatches(v.Bytes())))
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			if !slices.Contains(uncompared, field.Name) {
				s.walk(into, path+"."+field.Name, field.Name, value)
			}
		}
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct:
		seen := map[string]int{}
		for i := range v.Len() {
			id := s.identify(v.Index(i))
			if seen[id]++; seen[id] > 1 || id == "" {
				id += fmt.Sprint("#", seen[id])
			}
			s.walk(into, path+"["+id+"]", "", v.Index(i))
		}
	default:
		into[path] = s.render(name, v)
	}
}

func (s *script) identify(element reflect.Value) string {
	for _, name := range identifying {
		if v := reflect.Indirect(element.FieldByName(name)); v.IsValid() && (v.CanInt() || !v.IsZero()) {
			return strings.Trim(s.render(name, v), `"`)
		}
	}
	return ""
}

func (s *script) render(name string, v reflect.Value) string {
	if v.Kind() == reflect.Pointer {
		return "null"
	}
	if strings.HasSuffix(name, "ID") && v.Comparable() {
		if alias, known := s.aliases[v.Interface()]; known {
			return alias
		}
	}
	switch value := v.Interface().(type) {
	case int16:
		if strings.HasSuffix(name, "ErrorCode") {
			return codeName(value)
		}
	case int64:
		if (time.Duration(max(value-s.now, s.now-value)) < 10*time.Minute/time.Millisecond) && value > 0 {
			return "now"
		}
	case [16]byte:
		return fmt.Sprintf("%x", value)
	case string:
		return fmt.Sprintf("%q", strings.ReplaceAll(value, s.prefix, ""))
	case []byte:
		return renderBytes(value)
	case []int32:
		return fmt.Sprint(slices.Sorted(slices.Values(value)))
	case []string:
		return fmt.Sprint(slices.Sorted(slices.Values(value)))
	}
	return fmt.Sprint(v.Interface())
}

func codeName(code int16) string {
	if code == 0 {
		return "NONE"
	}
	return kerr.TypedErrorForCode(code).Message
}

func renderBytes(b []byte) string {
	switch {
	case b == nil:
		return "null"
	case len(b) > 32:
		return fmt.Sprintf("%d bytes, hash %.8x", len(b), sha256.Sum256(b))
	}
	return fmt.Sprintf("%q", b)
}
