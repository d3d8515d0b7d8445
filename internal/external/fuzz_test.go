package external

import (
	"strings"
	"testing"

	"github.com/freshetdb/freshet/internal/types"
)

func TestHiveTypes(t *testing.T) {
	for text, want := range map[string]string{
		"INT": "int", "decimal": "decimal(10,0)", "decimal(9, 2)": "decimal(9,2)", "varchar(10)": "varchar(40)", "map<string,array<date>>": "map<varchar,array<date>>",
		"array<uniontype<int>>": "null", "decimal(39,0)": "null", "map<int>": "null", "int>": "null", "struct<>": "null", strings.Repeat("array<", 1<<20): "null",
	} {
		if got := parseHiveType(text).of.String(); got != want {
			t.Errorf("%.40s is %s, want %s", text, got, want)
		}
	}
}

func FuzzHiveText(f *testing.F) {
	f.Add("struct<a:map<string,array<int>>,`b c`:decimal(5,2)>", "k\x041\x05\\N\x021.5\x01rest\\\x01\r\n", false)
	f.Add("string", `"a ""b"", \"c",d`, true)
	f.Fuzz(func(t *testing.T, kind, text string, quoted bool) {
		of := parseHiveType(kind).of
		format, err := newTextFormat(quoted, func(name string) (string, bool) {
			return map[string]string{"escape.delim": `\`}[name], name == "escape.delim"
		})
		if err != nil {
			t.Fatal(err)
		}
		for data := []byte(text); len(data) > 0; {
			size, line := cutLine(data, true)
			if size == 0 || strings.ContainsAny(string(line), "\r\n") {
				t.Fatalf("%q starts with the line %q", data, line)
			}
			data = data[size:]
			for _, field := range format.split(nil, string(line), 9, 9) {
				if shown := types.Text(of, format.value(field, of, 1)); !of.Has(func(part types.Type) bool { return part.Kind == types.Varbinary }) && strings.ToValidUTF8(shown, "") != shown {
					t.Fatalf("%q is not text", shown)
				}
			}
		}
	})
}
