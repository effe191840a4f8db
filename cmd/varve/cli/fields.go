package cli

import (
	"encoding/hex"
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"varve/storage/cluster"
	"varve/storage/segment"
)

// idSize is the only length of bytes that is printed. Any other may be a secret.
const idSize = 16

var (
	wordStart = regexp.MustCompile(`([a-z])([A-Z])`)
	bareWord  = regexp.MustCompile(`^[\w./:+-]+$`)
)

// appendPart writes a struct as one line, which starts with its name.
func appendPart(dst []byte, part string, fields any, asJSON bool) []byte {
	if asJSON {
		return append(appendFields(fmt.Appendf(dst, "{%q:", part), fields, true), "}\n"...)
	}
	return append(appendMembers(append(dst, part...), reflect.Indirect(reflect.ValueOf(fields)), false), '\n')
}

// appendFields writes a value by reflection, as JSON or as name=value.
func appendFields(dst []byte, value any, asJSON bool) []byte {
	return appendValue(dst, reflect.ValueOf(value), asJSON)
}

func appendValue(dst []byte, v reflect.Value, asJSON bool) []byte {
	for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if !v.IsValid() {
		return append(dst, "null"...)
	}
	if text, isText := textOf(v); isText {
		return appendText(dst, text, asJSON)
	}
	switch {
	case v.Kind() == reflect.Struct:
		start := len(dst)
		return enclose(appendMembers(dst, v, asJSON), start, "{}")
	case v.Kind() == reflect.Slice || v.Kind() == reflect.Array:
		start := len(dst)
		for i := range v.Len() {
			dst = appendValue(append(dst, separator(asJSON)), v.Index(i), asJSON)
		}
		return enclose(dst, start, "[]")
	case v.CanInt():
		return strconv.AppendInt(dst, v.Int(), 10)
	case v.CanUint():
		return strconv.AppendUint(dst, v.Uint(), 10)
	}
	return fmt.Append(dst, v)
}

func separator(asJSON bool) byte {
	if asJSON {
		return ','
	}
	return ' '
}

// enclose puts brackets around the items from start on, each of which follows a separator.
func enclose(dst []byte, start int, brackets string) []byte {
	if len(dst) == start {
		return append(dst, brackets...)
	}
	dst[start] = brackets[0]
	return append(dst, brackets[1])
}

// appendMembers writes each exported field after a separator.
func appendMembers(dst []byte, v reflect.Value, asJSON bool) []byte {
	for i := range v.NumField() {
		field := v.Type().Field(i)
		if field.Anonymous && field.Type.Kind() == reflect.Struct {
			dst = appendMembers(dst, v.Field(i), asJSON)
		} else if field.IsExported() {
			format := " %s="
			if asJSON {
				format = ",%q:"
			}
			dst = fmt.Appendf(dst, format, strings.ToLower(wordStart.ReplaceAllString(field.Name, "${1}_$2")))
			dst = appendValue(dst, v.Field(i), asJSON)
		}
	}
	return dst
}

func textOf(v reflect.Value) (text string, isText bool) {
	switch value := v.Interface().(type) {
	case cluster.ID:
		return value.String(), true
	case time.Time:
		return value.UTC().Format("2006-01-02T15:04:05.000Z"), true
	case segment.ID:
		return value.Key(), value.Kind != segment.Marker
	}
	switch kind := v.Kind(); {
	case kind == reflect.String:
		return v.String(), true
	case kind != reflect.Slice && kind != reflect.Array || v.Type().Elem().Kind() != reflect.Uint8:
		return "", false
	case kind == reflect.Array && v.Len() == idSize:
		id := make([]byte, idSize)
		reflect.Copy(reflect.ValueOf(id), v)
		return hex.EncodeToString(id), true
	}
	return plural(v.Len(), "byte"), true
}

func appendText(dst []byte, text string, asJSON bool) []byte {
	switch {
	case asJSON:
		member := appendJSONBytes(nil, "", []byte(strings.ToValidUTF8(text, "\uFFFD")))
		return append(dst, member[len(`"":`):]...)
	case bareWord.MatchString(text):
		return append(dst, text...)
	}
	return strconv.AppendQuote(dst, text)
}
