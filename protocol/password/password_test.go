package password

import (
	"strings"
	"testing"
)

func TestReadTakesOneLineHoweverItEnds(t *testing.T) {
	for text, want := range map[string]string{
		"pw": "pw", "pw\n": "pw", "pw\r\n": "pw", "\ufeffpw \r\n\r\n": "pw ", "": "", "\npw": "", "pw\nmore": "", strings.Repeat("x", maxBytes+1): "",
	} {
		if got, err := Read(strings.NewReader(text)); got != want || (err == nil) != (want != "") {
			t.Errorf("%.20q gave %.20q, %v; want %q", text, got, err, want)
		}
	}
}

func TestUTF16IsRefusedByName(t *testing.T) {
	for _, text := range []string{"\xff\xfep\x00w\x00", "\xff\xfep\x00w\x00\r\x00\n\x00"} {
		if _, err := Read(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), "UTF-16") {
			t.Errorf("%q gave %v, want an error that names UTF-16", text, err)
		}
	}
}

func TestAMissingFileIsNotNamed(t *testing.T) {
	if _, err := ReadFile("hunter2"); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v, want an error that does not quote the name", err)
	}
}
