package cli

import (
	"encoding/base64"
	"fmt"
	"unicode"
	"unicode/utf8"
)

// isUnsafe reports whether a terminal would obey a character, rather than show it.
func isUnsafe(r rune) bool {
	return unicode.IsControl(r) || r >= 0x2028 && r <= 0x202e || r >= 0x2066 && r <= 0x2069
}

// Printable writes control characters and invalid UTF-8 as escapes, so that text
// from a cluster stays on its line and cannot command a terminal.
func Printable(text string) string { return string(appendPrintable(nil, []byte(text), false)) }

// appendPrintable keeps tabs and line feeds if asked to.
func appendPrintable(dst, text []byte, keepLayout bool) []byte {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch {
		case keepLayout && (r == '\t' || r == '\n'):
			dst = append(dst, byte(r))
		case size == 1 && (r == utf8.RuneError || isUnsafe(r)):
			dst = fmt.Appendf(dst, `\x%02x`, text[0])
		case isUnsafe(r):
			dst = fmt.Appendf(dst, `\u%04x`, r)
		default:
			dst = append(dst, text[:size]...)
		}
		text = text[size:]
	}
	return dst
}

// appendJSONBytes writes an object's member. Bytes that are not UTF-8 have no
// JSON string, and go in base64 under the name with "_base64" added.
func appendJSONBytes(dst []byte, name string, value []byte) []byte {
	dst = append(append(dst, '"'), name...)
	switch {
	case value == nil:
		return append(dst, `":null`...)
	case !utf8.Valid(value):
		return append(base64.StdEncoding.AppendEncode(append(dst, `_base64":"`...), value), '"')
	}
	dst = append(dst, `":"`...)
	written := 0
	for i := 0; i < len(value); {
		if c := value[i]; c >= ' ' && c < 0x7f && c != '"' && c != '\\' {
			i++
			continue
		}
		r, size := utf8.DecodeRune(value[i:])
		if size == 1 || isUnsafe(r) {
			dst, written = appendJSONEscape(append(dst, value[written:i]...), r), i+size
		}
		i += size
	}
	return append(append(dst, value[written:]...), '"')
}

func appendJSONEscape(dst []byte, r rune) []byte {
	switch r {
	case '"', '\\':
		return append(dst, '\\', byte(r))
	case '\n':
		return append(dst, `\n`...)
	case '\r':
		return append(dst, `\r`...)
	case '\t':
		return append(dst, `\t`...)
	}
	const hex = "0123456789abcdef"
	return append(dst, '\\', 'u', hex[r>>12&15], hex[r>>8&15], hex[r>>4&15], hex[r&15])
}
