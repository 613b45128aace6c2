package backup

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// The sample is never edited: every later release has to read it.
func sample(t testing.TB) []byte {
	data, err := os.ReadFile("testdata/v1.json")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestTheSampleOpensHoweverAnEditorSavedIt(t *testing.T) {
	crlf := bytes.ReplaceAll(sample(t), []byte("\n"), []byte("\r\n"))
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(crlf)
	if err != nil {
		t.Fatal(err)
	}
	for name, data := range map[string][]byte{
		"as written": sample(t), "CRLF and a BOM": append([]byte("\uFEFF"), crlf...), "UTF-16": wide,
	} {
		b, err := Decode(data)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if b.Namespace != "hawser" || b.Records[0].ID != id || len(b.Records[0].Tofu) == 0 ||
			len(b.Ledgers[0].Targets) != 2 {
			t.Errorf("%s: got %+v", name, b)
		}
	}
}

func TestABadFileIsRefusedWithItsCause(t *testing.T) {
	good := string(sample(t))
	edited := func(from, to string) string { return strings.Replace(good, from, to, 1) }
	inRecord := strings.Index(good, `"record"`) + 200
	for text, want := range map[string]string{
		"":                   "it is empty",
		"\uFEFF\r\n":         "it is empty",
		"kind: Secret":       "not a file that `hawser state backup` wrote",
		`{"kind": "Secret"}`: "not a file that `hawser state backup` wrote",
		good[:len(good)/2]:   "cut short",
		good + good:          "damaged",
		good[:inRecord] + "AAAA" + good[inRecord+4:]:     "state 1 of 1: it is damaged",
		`{"hawserBackup": 1}`:                            "it lacks its states",
		`{"hawserBackup": 2, "states": "another shape"}`: "upgrade Hawser",
		edited(`"version": 4`, `"version": 99`):          "upgrade Hawser",
		edited(`"count": 2`, `"count": 3`):               "is damaged",
	} {
		if _, err := Decode([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(sample(f))
	f.Fuzz(func(t *testing.T, data []byte) {
		b, err := Decode(data)
		if err != nil {
			return
		}
		if _, err := b.Encode(); err != nil {
			t.Fatalf("what was read cannot be written again: %v", err)
		}
	})
}
