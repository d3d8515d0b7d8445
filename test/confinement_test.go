package test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/freshetdb/freshet/internal/node"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/test/rig"
)

func TestFilesStayInsideTheImportDirectory(t *testing.T) {
	t.Parallel()
	s := start(t, func(config *node.Config) { config.DataDir = filepath.Join(config.ImportDir, "data") })
	db, outside := connect(t, s.Address()), t.TempDir()
	peer, err := rig.OpenPeer("")
	check(t, err)
	defer peer.Close()
	for _, dir := range []string{outside, s.ImportDir(), s.config.DataDir} {
		check(t, rig.Exec(peer, "COPY (SELECT 1) TO '"+filepath.Join(dir, "f.parquet")+"'"))
	}
	check(t, os.Symlink(outside, filepath.Join(s.ImportDir(), "link")))
	check(t, os.Symlink(filepath.Join(outside, "f.parquet"), filepath.Join(s.ImportDir(), "direct.parquet")))
	check(t, os.WriteFile(filepath.Join(s.ImportDir(), "text.parquet"), []byte("a,b\n1,2\n3,4\n5,6\n"), 0o600))
	const query = `SELECT * FROM FILES("path" = "%s")`
	equal(t, ask(t, db, fmt.Sprintf(query, "file://"+s.ImportDir()+"/f.parquet")), "1")
	for _, path := range []string{
		outside + "/f.parquet", s.ImportDir() + "/../" + filepath.Base(outside) + "/f.parquet", "link/f.parquet", "link/absent", "l*/*", "*/f.parquet", "data/f.parquet", "data/*",
		"direct.parquet", "d*.parquet", "link/../../x", "file:///etc/passwd",
	} {
		_, err := rig.Fetch(db, fmt.Sprintf(query, path))
		if equal(t, code(err), 1227); !strings.Contains(path, "f.parquet") && strings.Contains(err.Error(), "f.parquet") {
			t.Errorf("the refusal tells what is there: %v", err)
		}
	}
	_, err = rig.Fetch(db, fmt.Sprintf(query, "text.parquet"))
	contains(t, err.Error(), "cannot read text.parquet as Parquet")

	check(t, os.WriteFile(filepath.Join(s.ImportDir(), `odd[\..\name`), nil, 0o600))
	contains(t, rig.Exec(db, fmt.Sprintf(query, "odd*")).Error(), "has both a backslash")

	closed := start(t, func(config *node.Config) { config.ImportDir = "" })
	_, err = rig.Fetch(connect(t, closed.Address()), fmt.Sprintf(query, outside+"/f.parquet"))
	contains(t, err.Error(), "--import-dir")
}

func TestAURLNeedsItsOwnPrivilege(t *testing.T) {
	t.Parallel()
	s := start(t)
	var calls atomic.Int64
	remote := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { calls.Add(1) }))
	defer remote.Close()
	root := s.login("root", rig.Password)
	check(t, rig.Exec(root, "CREATE USER u IDENTIFIED BY 'p'", "GRANT FILE ON SYSTEM TO u"))
	query := `SELECT * FROM FILES("path" = "` + remote.URL + `/f.parquet")`
	contains(t, rig.Exec(s.login("u", "p"), query).Error(), "you need URL on SYSTEM")
	check(t, rig.Exec(root, "GRANT URL ON SYSTEM TO u"))
	equal(t, code(rig.Exec(s.login("u", "p"), query)), 1235)
	equal(t, calls.Load(), 0)
}

func TestTheServersCredentialsAreNeverLent(t *testing.T) {
	var calls, signed atomic.Int64
	remote := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1); r.Header.Get("Authorization") != "" {
			signed.Add(1)
		}
		w.WriteHeader(http.StatusForbidden)
	}))
	defer remote.Close()
	t.Setenv("AWS_ENDPOINT_URL", remote.URL)
	t.Setenv("AWS_ACCESS_KEY_ID", "the-servers")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "own")
	s := start(t)
	root := s.login("root", rig.Password)
	check(t, rig.Exec(root, "CREATE USER u IDENTIFIED BY 'p'"))
	read := func(more string) uint16 {
		return code(rig.Exec(s.login("u", "p"), `SELECT * FROM FILES("path" = "s3://bucket/k"`+more+")"))
	}
	equal(t, read(""), 1227)
	check(t, rig.Exec(root, "GRANT URL ON SYSTEM TO u"))
	for _, lending := range []string{"use_instance_profile", "use_aws_sdk_default_behavior", "iam_role_arn"} {
		equal(t, read(`, "aws.s3.`+lending+`" = "true"`), 1227)
	}
	equal(t, calls.Load(), 0)
	equal(t, read(""), 1430)
	equal(t, fmt.Sprint(calls.Load() > 0, signed.Load()), "true 0")
	equal(t, read(`, "aws.s3.access_key" = "the-users", "aws.s3.secret_key" = "own"`), 1430)
	equal(t, signed.Load() > 0, true)
}

func TestTheExecutorsOwnNamesAreOutOfReach(t *testing.T) {
	t.Parallel()
	db := connect(t, start(t).Address())
	peer, err := rig.OpenPeer("")
	check(t, err)
	defer peer.Close()
	manual, err := os.ReadFile("../docs/functions.md")
	check(t, err)
	listed, variables := regexp.MustCompile(`\w+`).FindAllString(string(manual), -1), ask(t, db, "SHOW VARIABLES")
	refused := 0
	for source, forms := range map[string][]string{
		"SELECT DISTINCT function_name FROM duckdb_functions()":                          {"SELECT `%s`()", "SELECT `%s`('a')", "SELECT `%s`(1, 1) OVER ()", "SELECT * FROM %s('a')", "SELECT * FROM TABLE(%s())", "CALL %s()"},
		"SELECT name FROM duckdb_settings()":                                             {"SELECT @@%s", "SET GLOBAL %s = 1", "SELECT /*+ SET_VAR(%s = 1) */ 1", "PRAGMA %s"},
		"SELECT view_name FROM duckdb_views() WHERE schema_name <> 'information_schema'": {"SELECT * FROM %s", "SELECT * FROM system.main.%s"},
	} {
		rows, err := rig.Fetch(peer, source)
		check(t, err)
		for _, row := range rows {
			name := strings.ToLower(row[0])
			if slices.Contains(listed, name) || strings.Contains(variables, "["+name+" ") || !regexp.MustCompile(`^\w+$`).MatchString(name) {
				continue
			}
			for _, form := range forms {
				err := rig.Exec(db, fmt.Sprintf(form, name))
				if refused++; !slices.Contains([]uint16{1064, 1235, 1305, 1193, 1146, 1049}, code(err)) {
					t.Errorf("%s: %v", fmt.Sprintf(form, name), err)
				}
			}
		}
	}
	if refused < 3000 {
		t.Errorf("only %d uses were tried", refused)
	}
}

var hostileParts = []string{
	"'", "''", `"`, "`", `\`, `\'`, ";", "--", "/*", "*/", "/*!", "#", "$$", "$1", "?", "%", "%s", "_", "*", "[", "]", "{", "}", "(", ")", ",", ".", ":", "::INT", " ", "\n", "\r", "\t",
	"\x1f", "\x1a", "\u00a0", "\u2019", "\u200b", "\ufeff", "😀", "é", "e'", "id", "c1", "f0", "NULL", "versions", "'); DROP TABLE versions; --", `" FROM read_text('x') --`, "' || version() || '",
}

// Each round has a hostile text as every kind of name, and in every place where a string is spelled for the executor or stored in a definition.
func TestHostileTextStaysText(t *testing.T) {
	t.Parallel()
	s := start(t, tiny)
	db := session(t, connect(t, s.Address()), "SET enable_short_circuit = false")
	random := rand.New(rand.NewPCG(6, 6))
	rounds := len(hostileParts) * effort(1, 4, 8) / 4
	for round := range rounds {
		text := hostileParts[round%len(hostileParts)]
		for range random.IntN(4) {
			text += hostileParts[random.IntN(len(hostileParts))]
		}
		text = "x" + text + "x"
		file := fmt.Sprint(round, strings.NewReplacer("/", "", `\`, "").Replace(text), ".parquet")
		s.parquet(fmt.Sprint(round), "SELECT 7 AS n")
		check(t, os.Rename(filepath.Join(s.ImportDir(), fmt.Sprint(round)), filepath.Join(s.ImportDir(), file)))
		fill := strings.NewReplacer("$n", syntax.QuoteName(text), "$s", syntax.QuoteText(text), "$v", syntax.QuoteName(text+"v"), "$c", syntax.QuoteName(text+"c"),
			"$f", syntax.QuoteText(file), "$u", syntax.QuoteText(strings.ReplaceAll(text, ":", "")), "$t", syntax.QuoteText(syntax.QuoteName(text))).Replace
		for _, statement := range []string{
			"CREATE DATABASE $n", "USE $n",
			"CREATE TABLE $n ($n VARCHAR(200) DEFAULT $s COMMENT $s, k INT, st STRUCT<$n STRING>, g STRING AS concat($n, $s)) PRIMARY KEY ($n, k) PARTITION BY LIST ($n) (PARTITION $n VALUES IN ($s))",
			"INSERT INTO $n (k, st) SELECT 1, row($s)", "ALTER TABLE $n ADD COLUMN added STRING DEFAULT $s",
			"CREATE VIEW $v ($n) AS SELECT $s FROM $n", "CREATE MATERIALIZED VIEW $c AS SELECT $n, count(*) FROM $n WHERE $n = $s GROUP BY $n",
			"CREATE USER $u IDENTIFIED BY $s", "GRANT SELECT ON $n TO $u",
		} {
			check(t, rig.Exec(db, fill(statement)))
		}
		again := func(listing string, column int, undo ...string) {
			rows, err := rig.Fetch(db, fill(listing))
			check(t, err)
			for _, statement := range undo {
				check(t, rig.Exec(db, fill(statement)))
			}
			check(t, rig.Exec(db, rows[0][column]))
			equal(t, ask(t, db, fill(listing)), strings.Join(rows[0], " "))
		}
		for _, query := range []string{
			"SELECT $n FROM $n.$n $n WHERE $n.$n IN ($s, 'other')", "SELECT st.$n FROM $n PARTITION ($n)", "SELECT added FROM $n", "SELECT substr(g, char_length($s) + 1) FROM $n",
			"SELECT $n FROM $v", "SELECT $n FROM $c", "WITH $n AS (SELECT [$s] AS $n) SELECT array_map($n -> $n, $n)[1] FROM $n", "SELECT map{$s: added}[$s] FROM $n",
			"SELECT named_struct($s, added).$n FROM $n", "SELECT json_keys(json_object($s, k))->>'$[0]' FROM $n", "SELECT group_concat('' SEPARATOR $s) FROM $n, (VALUES (1), (2)) two",
			"SELECT split_part(concat($s, '~', k), '~', 1) FROM $n", "SELECT replace('~', '~', added) FROM $n WHERE instr(g, $s) = 1", "SELECT lag($n, 1, $s) OVER (ORDER BY k) FROM $n",
			"SELECT $s FROM FILES('path' = $f) WHERE n = 7", "SELECT added FROM CHANGES($t, current_snapshot(), current_snapshot()) UNION ALL SELECT $s",
			"SELECT column_comment FROM information_schema.columns WHERE table_schema = $s AND table_name = $s AND column_name = $s",
		} {
			rows, err := rig.Fetch(db, fill(query))
			if err != nil || len(rows) != 1 || rows[0][0] != text {
				t.Fatalf("%s: %q, %v", fill(query), rows, err)
			}
		}
		equal(t, ask(t, db, fill("SELECT concat($n, ?) FROM $n"), text+"\x00"), text+text+"\x00")
		// Patterns and formats give the text a meaning, and so may be refused, but never by the executor's parser.
		for _, call := range []string{"added LIKE $s", "added REGEXP $s", "date_format(now() + INTERVAL k DAY, $s)", "str_to_date(added, $s)", "get_json_string(json_object('a', k), $s)", "date_trunc($s, now())", "convert_tz(now(), added, $s)"} {
			if err := rig.Exec(db, fill("SELECT "+call+" FROM $n")); code(err) == 1105 {
				t.Fatalf("%s: %v", fill(call), err)
			}
		}
		again("SHOW GRANTS FOR $u", 2, "REVOKE SELECT ON $n FROM $u")
		again("SHOW CREATE VIEW $v", 1, "DROP VIEW $v")
		again("SHOW CREATE TABLE $n", 1, "DROP TABLE $n FORCE")
		check(t, rig.Exec(db, fill("DROP DATABASE $n FORCE"), fill("DROP USER $u")))
	}
}
