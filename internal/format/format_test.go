package format

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/freshetdb/freshet/internal/fault"
)

// decoded is a record, and the line on which it starts.
type decoded struct {
	place, problem string
	fields         []Field
}

// decode reads a text in blocks of a size.
func decode(o *Options, text string, size int) (all []decoded, err error) {
	decoder, err := o.Decoder([]string{"a", "b"}, nil)
	if err != nil {
		return nil, err
	}
	for block, err := range o.Blocks(strings.NewReader(text), nil, size, 1<<20) {
		if err == nil {
			err = decoder.Each(&block, func(record *Record) error {
				next := decoded{place: o.Place(&block, record.Offset), problem: record.Problem}
				if record.Problem == "" {
					next.fields = slices.Clone(record.Fields)
				}
				all = append(all, next)
				return nil
			})
		}
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

// decodeEverywhere fails unless a text reads the same wherever its blocks end.
func decodeEverywhere(t *testing.T, o *Options, text string) []decoded {
	t.Helper()
	whole, err := decode(o, text, len(text)+1)
	for size := 1; size <= min(len(text), 300); size++ {
		if got, gotErr := decode(o, text, size); (err == nil) != (gotErr == nil) || !reflect.DeepEqual(got, whole) {
			t.Fatalf("%q with %+v in blocks of %d: %q, %v; at once: %q, %v", text, o, size, fmt.Sprint(got), gotErr, fmt.Sprint(whole), err)
		}
	}
	return whole
}

var layouts = []Options{
	{Kind: CSV, Separator: ",", Delimiter: "\n", Enclose: '"'},
	{Kind: CSV, Separator: ",", Delimiter: "\r\n", Enclose: '"', Escape: '\\'},
	{Kind: CSV, Separator: "||", Delimiter: "|\n|", Enclose: '\'', Escape: '\''},
	{Kind: CSV, Separator: "\t", Delimiter: "\n", Enclose: '"', EmptyNull: true, Skip: 1},
	{Kind: CSV, Separator: ",", Delimiter: "\n", Escape: '\\', Sequences: true, TrimSpace: true},
	Default,
}

func randomText(random *rand.Rand) string {
	pieces := []string{",", "\n", "\r", `"`, "'", `\`, "|", "\t", "a", "é", " ", `\N`, "\n{", "}", "]", "a longer stretch"}
	var text strings.Builder
	for range random.IntN(5) {
		text.WriteString(pieces[random.IntN(len(pieces))])
	}
	return text.String()
}

func TestCSVReadsBackWhereverABlockEnds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for round := range 400 {
		o, text := &layouts[round%4], []byte(byteOrderMark[:round%2*3])
		var rows [][]Field
		for range 5 {
			rows = append(rows, []Field{{randomText(random), Bare}, {Form: Null}, {randomText(random), Bare}})
			text, _ = o.AppendCSV(text, rows[len(rows)-1])
		}
		same := func(record decoded, row []Field) bool {
			return slices.EqualFunc(record.fields, row, func(a, b Field) bool {
				return (a.Form == Null) == (b.Form == Null) && (a.Form == Null || a.Text == b.Text)
			})
		}
		if got := decodeEverywhere(t, o, string(text)); !slices.EqualFunc(got, rows[o.Skip:], same) {
			t.Fatalf("%q was read as %q", text, fmt.Sprint(got))
		}
	}
}

func TestJSONReadsBackWhereverABlockEnds(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for round := range 120 {
		var documents, want []string
		for range 3 {
			want = append(want, randomText(random))
			document, _ := json.Marshal(map[string]any{"A": want[len(want)-1], "other": []any{map[string]any{"a": 1}, map[string]any{}}, "b": random.NormFloat64() * 1e22})
			var indented bytes.Buffer
			if _ = json.Indent(&indented, document, "", ""); round%2 == 0 {
				document = indented.Bytes()
			}
			documents = append(documents, string(document))
		}
		text := []string{strings.Join(documents, "\n"), strings.Join(documents, ""), "[" + strings.Join(documents, ",\n") + "]\n"}[round%3]
		got := decodeEverywhere(t, &Options{Kind: JSON}, text)
		if !slices.EqualFunc(got, want, func(record decoded, a string) bool {
			return record.problem == "" && record.fields[0] == Field{a, Quoted}
		}) {
			t.Fatalf("%q was read as %q", text, fmt.Sprint(got))
		}
	}
}

func FuzzCSV(f *testing.F) {
	for _, seed := range []string{"a,b\n\"c\nd\",\"e\"\"\"\r\n", "\"open,\n", "'a'||b|\n|c\\\n, d \t\\N", "\"a\"b,c\n\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for i := range layouts[1:] {
			decodeEverywhere(t, &layouts[i+1], text)
		}
		ours, peer := decodeEverywhere(t, &layouts[0], text), csv.NewReader(strings.NewReader(text))
		peer.FieldsPerRecord = -1
		// The library drops a carriage return inside quotes, and keeps a byte order mark.
		if theirs, err := peer.ReadAll(); err == nil && !strings.ContainsAny(text, "\r"+byteOrderMark) && !slices.EqualFunc(ours, theirs, func(record decoded, row []string) bool {
			return slices.EqualFunc(record.fields, row, func(field Field, cell string) bool { return field.Text == cell })
		}) {
			t.Fatalf("%q: we read %q, the library %q", text, fmt.Sprint(ours), theirs)
		}
	})
}

func FuzzJSON(f *testing.F) {
	for _, seed := range []string{`{"a": "x\u00e9\n", "b": [1, {"a": 2}]}`, `[{"a": 1e3}, {"b": null}]`, "{\"a\": \n{\"a\":1}", `{"a":1,}`, `[1, {"a"`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, o := range []*Options{{Kind: JSON}, {Kind: JSON, Root: "$.a"}, {Kind: JSON, Paths: []string{"$.a[0]"}}, {Kind: JSON, Debezium: true}} {
			_, _ = decode(o, text, 3) // a malformed text may be refused, but must not panic
		}
		var object map[string]any
		if json.Unmarshal([]byte(text), &object) != nil || !utf8.ValidString(text) || strings.Contains(strings.ToLower(text), `\ud`) {
			return
		}
		ours := decodeEverywhere(t, &Options{Kind: JSON}, text)
		if _, twice := object["A"]; !twice {
			if want, ok := object["a"].(string); ok && (len(ours) != 1 || ours[0].problem != "" || ours[0].fields[0].Text != want) {
				t.Fatalf("%q: we read %q, the library %q", text, fmt.Sprint(ours), want)
			}
		}
	})
}

func FuzzHadoopBlocks(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x02\x00\x00\x00\x04\x02\x04hi"))
	f.Fuzz(func(t *testing.T, content []byte) {
		for _, name := range []string{"f.snappy", "f.lz4"} {
			plain, _ := DecompressAsHadoop(bytes.NewReader(content), name)
			if _, err := io.Copy(io.Discard, plain); err != nil && !fault.Is(err, fault.BadValue) {
				t.Fatal(err)
			}
		}
	})
}
