package test

import (
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/freshetdb/freshet/test/rig"
)

func TestLoadCommandReadsFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	s := start(t)
	db := connect(t, s.Address())
	s.parquet("f.parquet", "SELECT 1 AS id, 'x' AS s")
	const (
		clean = "id,zip,price,day\n1,007,1234.5,2026-01-31\n2,\"a,b\",2,2026-02-01\n"
		rows  = "1 007 1234.5 2026-01-31] [2 a,b 2.0 2026-02-01"
	)
	// Each case has a file's name and content, the rows that it gives, a part of what the command says, and flags.
	for i, c := range [][]string{
		{"f.csv", clean, rows, "(`id` bigint, `zip` varchar(1048576), `price` decimal(18,1), `day` date)"},
		{"f.csv.gz", compress(t, func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }, clean), rows, "2 rows loaded"},
		{"f.csv", "\ufeffsep=;\r\nid;zip;price;day\r\n1;007;1.234,5;31.01.2026\r\n2;a,b;2;01.02.2026\r\n;;;\r\n", rows, ""},
		{"f.csv", "Prices\n\n" + strings.ReplaceAll(clean, "\n", ",\n"), rows, ""},
		{"f.csv", "id, zip, price, day\n1, 007, \"1,234.5\", 1/31/2026\n2, \"a,b\", 2, 2/1/2026\n", rows, ""},
		{"f.txt", "1\t007\t1234.5\t31 Jan 2026\r2\ta,b\t2\t1 Feb 2026", rows, "`column4` date"},
		{"f.json", `[{"id": 1, "zip": "007", "price": 1234.5, "day": "2026-01-31"}, {"zip": "a,b", "id": 2, "price": 2, "day": "2026-02-01"}]`, rows, "`day` date"},
		{"f.parquet", "", "1 x", "1 rows loaded"},
		{"f.csv", "id\n123456789012345678901234567890123456789012\n9007199254740993\n", "123456789012345678901234567890123456789012] [9007199254740993", ""},
		{"f.csv", "id,a`; DROP TABLE t\n1,2\n1,3\n", "1 3", "PRIMARY KEY", "--key", "id"},
		{"f.csv", "id,day\n1,01/02/2026\n", "", `line 2: "01/02/2026" in the column day may be 2026-02-01 or 2026-01-02; say which with --date-order`},
		{"f.csv", "id,day\n1,01/02/2026\n", "1 2026-02-01", "", "--date-order", "dmy"},
		{"f.csv", "id,n\n1,5\n2,6 kg\n", "1 5] [2 6 kg", `line 3 has "6 kg"`},
		{"f.csv", "id,n\n1,5\n2,6\nTotal,11\n", "", "line 4 is a total"},
		{"f.csv", "part,mass\n,kg\nbolt,5\nnut,6\n", "", "line 2 has words where the lines below have numbers"},
		{"f.csv", "part,mass\naxle,heavy\nbolt,5\nnut,6\n", "axle heavy] [bolt 5] [nut 6", "", "--header", "yes"},
		{"f.csv", "firm,n\nShell,5\nTotal,6\n", "Shell 5] [Total 6", ""},
		{"f.csv", "id,n\n1,5\n\n2,6,7\n3,7\n", "", "line 4: the row has 3 fields"},
		{"f.csv", "id,n\n1,5\n\n2,6,7\n3,7\n", "1 5] [3 7", "2 rows loaded, 1 rejected", "--max-filter-ratio", "0.5"},
		{"f.csv", "id,s\n1,caf\xe9\n", "", "UTF-8"},
	} {
		path, table := filepath.Join(s.ImportDir(), c[0]), fmt.Sprint("test.t", i)
		if c[1] != "" {
			check(t, os.WriteFile(path, []byte(c[1]), 0o600))
		}
		said, err := command(t, "", []string{"FRESHET_PASSWORD=" + rig.Password}, append([]string{"load", path, "--table", table, "--server", s.URL}, c[4:]...)...)
		loaded, _ := rig.Fetch(db, "SELECT * FROM "+table+" ORDER BY 1")
		if got := strings.Trim(fmt.Sprint(loaded), "[]"); got != c[2] || (err != nil) != (c[2] == "") || !strings.Contains(said, c[3]) {
			t.Errorf("%q gave %q, %v: %s", c[1], got, err, said)
		}
	}
}
