package test

import (
	"cmp"
	"database/sql"
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/test/rig"
)

// login returns a pool of a user's connections.
func (s *server) login(user, password string) *sql.DB {
	db := rig.ConnectAs(user, password, s.Address(), "", nil)
	s.t.Cleanup(func() { db.Close() })
	return db
}

// way runs a statement as a user, and returns its rows or its error's message, and that error's code.
type way func(s *server, user, password, statement string) (string, uint16)

func overMySQL(prepared bool) way {
	return func(s *server, user, password, statement string) (string, uint16) {
		db := rig.ConnectAs(user, password, s.Address(), "", nil)
		defer db.Close()
		var client rig.Client = db
		if prepared {
			ready, err := db.Prepare(statement)
			if err != nil {
				return err.Error(), code(err)
			}
			defer ready.Close()
			client = rig.Prepared{Stmt: ready}
		}
		rows, err := rig.Fetch(client, statement)
		if err != nil {
			return err.Error(), cmp.Or(code(err), 1)
		}
		return fmt.Sprint(rows), 0
	}
}

func overHTTP(s *server, user, password, statement string) (string, uint16) {
	var opened struct{ ID string }
	_ = json.Unmarshal([]byte(s.request("POST", "/api/sessions", "", "", as(user, password)...)[len("201 "):]), &opened) // a refusal has no id
	defer s.request("DELETE", "/api/sessions/"+cmp.Or(opened.ID, "none"), "", "", as(user, password)...)
	body, _ := json.Marshal(map[string]string{"sql": statement, "session": opened.ID})
	answer := s.request("POST", "/api/query", "", string(body), as(user, password)...)
	var failure struct{ Error struct{ Code uint16 } }
	check(s.t, json.Unmarshal([]byte(answer[len("200 "):]), &failure))
	return answer, failure.Error.Code
}

var ways = []way{overMySQL(false), overMySQL(true), overHTTP}

// guarded is a database, a role, a user, a resource group and a warehouse whose names all start with $. Each of its names and values has "zq".
var guarded = []string{
	"CREATE DATABASE $",
	"CREATE TABLE $.zqt (zqk INT, zqv STRING) PRIMARY KEY (zqk) PARTITION BY (zqk)", "INSERT INTO $.zqt VALUES (1, 'zq')",
	"CREATE TABLE $.zqm (zqk INT PRIMARY KEY, zqv INT)", "CREATE TABLE $.zqgone (zqk INT)", "DROP TABLE $.zqgone",
	"CREATE VIEW $.zqw AS SELECT zqk FROM $.zqt", "CREATE MATERIALIZED VIEW $.zqc AS SELECT zqv, count(*) FROM $.zqt GROUP BY zqv",
	"CREATE USER $ IDENTIFIED BY 'zq'", "CREATE ROLE $", "GRANT SELECT ON $.zqt TO $", `CREATE RESOURCE GROUP $ TO (user = '$') WITH ("concurrency_limit" = "9")`,
	"CREATE WAREHOUSE $",
}

// needs has each kind of statement, and all that must be granted for it.
var needs = [][]string{
	{"SELECT * FROM $.zqt WHERE zqk = 1", "SELECT ON $.zqt"},
	{"SELECT (SELECT count(*) FROM $.zqt), zqk FROM $.zqm", "SELECT ON $.zqt", "SELECT ON $.zqm"},
	{"WITH c AS (SELECT * FROM $.zqw) SELECT * FROM c", "SELECT ON VIEW $.zqw"},
	{"SELECT * FROM $.zqc", "SELECT ON MATERIALIZED VIEW $.zqc"},
	{"SELECT * FROM $.zqt FOR VERSION AS OF current_snapshot()", "SELECT ON $.zqt"},
	{"SELECT * FROM $.zqt FOR TIMESTAMP AS OF now(6)", "SELECT ON $.zqt"},
	{"SELECT * FROM CHANGES('$.zqt', current_snapshot() - 1, current_snapshot())", "SELECT ON $.zqt"},
	{"SELECT * FROM $.zqt FOR UPDATE", "SELECT ON $.zqt", "UPDATE ON $.zqt"},
	{"SET @v = (SELECT max(zqv) FROM $.zqt)", "SELECT ON $.zqt"},
	{"SELECT /*+ SET_VAR(resource_group = '$') */ 1", "USAGE ON RESOURCE GROUP $"},
	{`SELECT * FROM FILES("path" = "f.parquet")`, "FILE ON SYSTEM"},
	{`DESC FILES("path" = "f.parquet")`, "FILE ON SYSTEM"},
	{`INSERT INTO FILES("path" = "$/", "format" = "csv") SELECT * FROM $.zqt`, "FILE ON SYSTEM", "SELECT ON $.zqt", "EXPORT ON $.zqt"},
	{"EXPLAIN ANALYZE SELECT zqv, count(*) FROM $.zqt GROUP BY zqv", "SELECT ON $.zqt"},
	{"EXPLAIN SELECT * FROM $.zqw", "SELECT ON $.zqt", "SELECT ON $.zqw"},
	{"EXPLAIN DELETE FROM $.zqt WHERE true", "DELETE ON $.zqt"},
	{"INSERT INTO $.zqm SELECT zqk, 1 FROM $.zqt", "INSERT ON $.zqm", "SELECT ON $.zqt"},
	{"REPLACE INTO $.zqm VALUES (1, 1)", "INSERT ON $.zqm", "DELETE ON $.zqm"},
	{"INSERT INTO $.zqm VALUES (1, 1) ON DUPLICATE KEY UPDATE zqv = 2", "INSERT ON $.zqm", "UPDATE ON $.zqm"},
	{"INSERT OVERWRITE $.zqm VALUES (1, 1)", "INSERT ON $.zqm", "DELETE ON $.zqm"},
	{"UPDATE $.zqm SET zqv = zqv + 1", "UPDATE ON $.zqm", "SELECT ON $.zqm"},
	{"DELETE FROM $.zqm USING $.zqt WHERE zqt.zqk = 1", "DELETE ON $.zqm", "SELECT ON $.zqt"},
	{"TRUNCATE TABLE $.zqm", "DELETE ON $.zqm"},
	{"CREATE DATABASE $x", "CREATE DATABASE ON CATALOG default_catalog"},
	{"CREATE TABLE $.x LIKE $.zqt", "CREATE TABLE ON DATABASE $", "SELECT ON $.zqt"},
	{"CREATE TABLE $.x AS SELECT * FROM $.zqt", "CREATE TABLE ON DATABASE $", "SELECT ON $.zqt"},
	{"CREATE VIEW $.x AS SELECT * FROM $.zqt", "CREATE VIEW ON DATABASE $", "SELECT ON $.zqt"},
	{"CREATE OR REPLACE VIEW $.zqw AS SELECT 1", "ALTER ON $.zqw"},
	{"CREATE MATERIALIZED VIEW $.x AS SELECT count(*) FROM $.zqt", "CREATE MATERIALIZED VIEW ON DATABASE $", "SELECT ON $.zqt"},
	{"REFRESH MATERIALIZED VIEW $.zqc", "REFRESH ON $.zqc"},
	{"ALTER TABLE $.zqm ADD COLUMN x INT", "ALTER ON $.zqm"},
	{"ALTER TABLE $.zqm MODIFY COLUMN zqv STRING", "ALTER ON $.zqm", "SELECT ON $.zqm"},
	{"ALTER TABLE $.zqt DROP PARTITION p1", "ALTER ON $.zqt"},
	{"RENAME TABLE $.zqm TO $.y, $.y TO $.yy", "ALTER ON $.zqm"},
	{"DROP TABLE IF EXISTS $.zqm", "DROP ON $.zqm"},
	{"DROP VIEW $.zqw", "DROP ON $.zqw"},
	{"DROP MATERIALIZED VIEW $.zqc", "DROP ON $.zqc"},
	{"DROP DATABASE $", "DROP ON DATABASE $"},
	{"RECOVER TABLE $.zqgone", "CREATE TABLE ON DATABASE $"},
	{"ANALYZE TABLE $.zqt", "INSERT ON $.zqt"},
	{"USE $", "INSERT ON $.zqt"},
	{"SHOW TABLES FROM $", "INSERT ON $.zqt"},
	{"SHOW CREATE TABLE $.zqt", "INSERT ON $.zqt"},
	{"SHOW CREATE VIEW $.zqw", "SELECT ON $.zqt", "SELECT ON $.zqw"},
	{"SHOW PARTITIONS FROM $.zqt", "SELECT ON $.zqt"},
	{"DESC $.zqc", "SELECT ON $.zqc"},
	{"SET GLOBAL query_timeout = 0", "OPERATE ON SYSTEM"},
	{`CREATE RESOURCE GROUP $x WITH ("concurrency_limit" = "9")`, "CREATE RESOURCE GROUP ON SYSTEM"},
	{"ALTER RESOURCE GROUP $ DROP ALL", "ALTER ON RESOURCE GROUP $"},
	{"DROP RESOURCE GROUP $", "DROP ON ALL RESOURCE GROUPS"},
	{"SHOW RESOURCE GROUP $", "USAGE ON RESOURCE GROUP $"},
	{"CREATE WAREHOUSE $x", "CREATE WAREHOUSE ON SYSTEM"},
	{"SUSPEND WAREHOUSE $", "ALTER ON WAREHOUSE $"},
	{"DROP WAREHOUSE $", "DROP ON ALL WAREHOUSES"},
	{"SELECT /*+ SET_VAR(warehouse = '$') */ 1", "USAGE ON WAREHOUSE $"},
	{"SHOW COMPUTE NODES", "OPERATE ON SYSTEM"},
	{"SUBMIT TASK SCHEDULE EVERY (INTERVAL 9 DAY) AS INSERT INTO $.zqm VALUES (1, 1)", "INSERT ON $.zqm"},
	{"ALTER TABLE $.zqt MOVE PARTITION (*) TO COLD", "ALTER ON $.zqt"},
	{"DROP STORAGE VOLUME IF EXISTS $", "DROP ON ALL STORAGE VOLUMES"},
	{"DESC STORAGE VOLUME builtin_storage_volume", "USAGE ON ALL STORAGE VOLUMES"},
	{"SET builtin_storage_volume AS DEFAULT STORAGE VOLUME", "OPERATE ON SYSTEM", "ALTER ON ALL STORAGE VOLUMES"},
	{"SELECT * FROM zql.d.zqt", "SELECT ON zql.d.zqt"},
	{"SELECT * FROM zql.d.zqt", "SELECT ON ALL TABLES IN DATABASE zql.d"},
	{"CACHE SELECT * FROM zql.d.zqt", "SELECT ON CATALOG zql"},
	{`INSERT INTO FILES("path" = "$/", "format" = "csv") SELECT * FROM zql.d.zqt`, "FILE ON SYSTEM", "SELECT ON zql.d.zqt", "EXPORT ON zql.d.zqt"},
	{"REFRESH EXTERNAL TABLE zql.d.zqt", "SELECT ON zql.d.zqt"},
	{"SHOW PARTITIONS FROM zql.d.zqt", "SELECT ON zql.d.zqt"},
	{"DESC zql.d.zqt", "EXPORT ON zql.d.zqt"},
	{"SHOW TABLES FROM zql.d", "SELECT ON zql.d.zqt"},
	{"SHOW DATABASES FROM zql", "USAGE ON CATALOG zql"},
	{"SET CATALOG zql", "USAGE ON CATALOG zql"},
	{"SHOW CREATE CATALOG zql", "USAGE ON CATALOG zql"},
	{"ALTER CATALOG zql COMMENT 'x'", "ALTER ON CATALOG zql", "URL ON SYSTEM"},
	{"DROP CATALOG IF EXISTS $", "DROP ON ALL CATALOGS"},
	{"CREATE MOUNT $ LOCATION 'IMPORTS'", "CREATE MOUNT ON SYSTEM", "FILE ON SYSTEM"},
	{"DROP MOUNT IF EXISTS $", "DROP ON ALL MOUNTS"},
	{"CREATE USER $x", "user_admin"},
	{"SET PASSWORD FOR $ = 'x'", "user_admin"},
	{"SET PROPERTY FOR $ 'max_user_connections' = '1'", "user_admin"},
	{"DROP ROLE $", "user_admin"},
	{"CREATE ACCESS KEY FOR $", "user_admin"},
	{"GRANT $ TO $", "user_admin"},
	{"REVOKE SELECT ON $.zqt FROM $", "user_admin"},
	{"SHOW GRANTS FOR $", "user_admin"},
	{"SET ROLE $", "$"},
	{"EXECUTE AS $ WITH NO REVERT", "IMPERSONATE ON USER $"},
}

func (s *server) guard(name string) *sql.DB {
	root := s.login("root", rig.Password)
	for _, statement := range guarded {
		check(s.t, rig.Exec(root, strings.ReplaceAll(statement, "$", name)))
	}
	return root
}

// guardLake makes the catalog zql with a table that has been read, and the mount zqf.
func (s *server) guardLake(t *testing.T) {
	h := startHive(t)
	h.create("zqt", textTable, "zqk int", "zqp int")
	h.write("zqt", "zqp=1", "f", []byte("1"))
	check(t, rig.Exec(s.login("root", rig.Password), h.catalog("zql", ""), "SELECT * FROM zql.d.zqt", "CREATE MOUNT zqf LOCATION '"+s.ImportDir()+"'"))
}

func TestEachStatementNeedsItsPrivileges(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.parquet("f.parquet", "SELECT 1")
	s.guardLake(t)
	for i, entry := range needs {
		entry = append([]string{strings.ReplaceAll(entry[0], "IMPORTS", s.ImportDir())}, entry[1:]...)
		name := fmt.Sprint("zq", i, "a")
		statement, grants, user := strings.ReplaceAll(entry[0], "$", name), entry[1:], fmt.Sprint("u", i)
		root := s.guard(name)
		change := func(format string, grants ...string) {
			for _, grant := range grants {
				check(t, rig.Exec(root, fmt.Sprintf(format, strings.ReplaceAll(grant, "$", name), user)))
			}
		}
		expect := func(who, password string, want uint16, ways ...way) {
			for _, run := range ways {
				if answer, got := run(s, who, password, statement); got != want {
					t.Fatalf("%s, as %q: %s; want %d", statement, who, answer, want)
				}
			}
		}
		check(t, rig.Exec(root, "CREATE USER "+user+" IDENTIFIED BY 'p'"))
		expect("", "", 1045, ways...)
		expect(user, "p", 1227, ways...)
		// A refusal is the same whether or not the names exist.
		absent := strings.ReplaceAll(name, "a", "b")
		refusal, _ := ways[0](s, user, "p", statement)
		other, _ := ways[0](s, user, "p", strings.ReplaceAll(entry[0], "$", absent))
		equal(t, strings.ReplaceAll(other, absent, name), refusal)

		change("GRANT %s TO %s", grants...)
		for _, grant := range grants {
			change("REVOKE %s FROM %s", grant)
			expect(user, "p", 1227, ways...)
			change("GRANT %s TO %s", grant)
		}
		if verb, _, _ := strings.Cut(statement, " "); slices.Contains([]string{"CREATE", "ALTER", "DROP", "RENAME", "RECOVER", "INSERT", "REVOKE"}, verb) {
			expect(user, "p", 0, ways[i%len(ways)]) // it works only once
		} else {
			expect(user, "p", 0, ways...)
		}
		check(t, rig.Exec(root, "DROP DATABASE IF EXISTS "+name+" FORCE"))
		root.Close()
	}
}

// inSource returns the first group of each match in a file of the binder.
func inSource(t *testing.T, file, pattern string) (found []string) {
	content, err := os.ReadFile("../internal/sql/bind/" + file)
	check(t, err)
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(string(content), -1) {
		found = append(found, match[1])
	}
	if len(found) < 5 {
		t.Fatalf("%s has only %v", file, found)
	}
	return found
}

func TestNoKindOfStatementIsLeftOut(t *testing.T) {
	// These need more than a statement, and have TestSessionsAreTheirUsersOwn, TestALoadNeedsThePrivilegesForWhatItDoes, TestARoutineLoadHasItsDefinersRights and TestTasksRunOnTheirWarehouse.
	covered := map[string]bool{"Kill": true, "Load": true, "Routine": true, "DropTask": true}
	for _, entry := range needs {
		parsed, err := syntax.Parse(entry[0], 0)
		check(t, err)
		covered[reflect.TypeOf(parsed.Statement).Elem().Name()] = true
	}
	for _, file := range []string{"bind.go", "define.go"} {
		for _, kind := range inSource(t, file, `case \*syntax\.(\w+):`) {
			if !covered[kind] {
				t.Errorf("nothing checks who may run %s", kind)
			}
		}
	}
}

func TestNoListingTellsOfWhatIsClosed(t *testing.T) {
	t.Parallel()
	s := start(t)
	root := s.guard("zq")
	check(t, rig.Exec(root, "CREATE USER u IDENTIFIED BY 'p'", "CREATE DATABASE d", "CREATE TABLE d.t (k INT)", "CREATE TABLE d.zqt (zqk INT) PRIMARY KEY (zqk)",
		"CREATE VIEW d.zqw AS SELECT 1", "CREATE VIEW d.w AS SELECT 1 AS k FROM d.zqt", "CREATE MATERIALIZED VIEW d.zqc AS SELECT count(*) AS zq FROM d.t",
		"ALTER TABLE d.zqt ADD COLUMN zqv INT", "GRANT SELECT ON d.t TO u", "GRANT SELECT ON d.w TO u", "CREATE ACCESS KEY FOR zq"))
	session(t, s.login("zq", "zq"), "USE zq", "SELECT * FROM zqt")
	s.guardLake(t)
	statements := []string{"SELECT * FROM d.w", "SELECT count(*) FROM d.t", "EXPLAIN SELECT count(*) FROM d.t", "EXPLAIN SELECT k FROM d.t"}
	for _, topic := range inSource(t, "show.go", `"([A-Z ]+)": +\{`) {
		for _, subject := range []string{"", " FROM d", " FROM d.t", " FROM d.w", " d.t", " d.w"} {
			statements = append(statements, "SHOW "+topic+subject)
		}
	}
	for table := range strings.SplitSeq(ask(t, root, "SHOW TABLES FROM information_schema"), "] [") {
		statements = append(statements, "SELECT * FROM information_schema."+table)
	}
	telling := 0
	for i, statement := range statements {
		if answer, failure := ways[i%len(ways)](s, "u", "p", statement); strings.Contains(answer, "zq") || failure == 1105 {
			t.Errorf("%s: %s", statement, answer)
		}
		if answer, _ := ways[0](s, "root", rig.Password, statement); strings.Contains(answer, "zq") {
			telling++
		}
	}
	if telling < 30 {
		t.Errorf("only %d of the statements tell root anything", telling)
	}
}

func TestSessionsAreTheirUsersOwn(t *testing.T) {
	t.Parallel()
	s := start(t)
	root := s.guard("zq")
	check(t, rig.Exec(root, "CREATE USER u IDENTIFIED BY 'p'"))
	owner := s.login("zq", "zq")
	victim := session(t, owner)
	kill := "KILL QUERY " + ask(t, victim, "SELECT connection_id()")
	for _, run := range ways {
		for user, want := range map[[2]string]uint16{{"", ""}: 1045, {"u", "p"}: 1094, {"zq", "zq"}: 0, {"root", rig.Password}: 0} {
			_, got := run(s, user[0], user[1], kill)
			equal(t, got, want)
		}
	}

	// A prepared statement keeps no right.
	prepared, err := victim.PrepareContext(t.Context(), "SELECT zqv FROM zq.zqt WHERE zqk = ?")
	check(t, err)
	defer prepared.Close()
	equal(t, ask(t, rig.Prepared{Stmt: prepared}, "", 1), "zq")
	check(t, rig.Exec(root, "REVOKE SELECT ON zq.zqt FROM zq"))
	_, err = rig.Fetch(rig.Prepared{Stmt: prepared}, "", 1)
	equal(t, code(err), 1227)

	// DROP USER ends what is running and what is open, and a new user of the name takes over nothing.
	check(t, rig.Exec(root, "GRANT INSERT ON zq.zqm TO zq"))
	check(t, rig.Exec(victim, "BEGIN", "INSERT INTO zq.zqm VALUES (1, 1)"))
	contains(t, s.request("POST", "/api/sessions", "", "", as("zq", "zq")...), "201 ")
	ended := make(chan error)
	go func() { ended <- rig.Exec(owner, "SELECT sleep(600)") }()
	eventually(t, "the query was listed", func() bool { return strings.Contains(ask(t, root, "SHOW PROCESSLIST"), "sleep(600)") })
	check(t, rig.Exec(root, "DROP USER zq", "CREATE USER zq IDENTIFIED BY 'zq'"))
	if <-ended == nil || rig.Exec(victim, "COMMIT") == nil {
		t.Fatal("a dropped user went on")
	}
	eventually(t, "the sessions ended", func() bool {
		return ask(t, root, "SELECT count(*) FROM information_schema.processlist WHERE user = 'zq'") == "0"
	})
	equal(t, ask(t, root, "SELECT count(*) FROM zq.zqm"), "0")
	equal(t, ask(t, s.login("zq", "zq"), "SELECT count(*) FROM information_schema.query_log"), "0")
}

func TestAuthorizationAllocatesNothing(t *testing.T) {
	s := start(t)
	check(t, rig.Exec(s.guard("zq"), "CREATE ROLE r", "GRANT r TO ROLE zq", "GRANT ALL ON zq.* TO ROLE r", "CREATE USER u DEFAULT ROLE zq"))
	in := s.Service.Store.Catalog()
	access := catalog.Access{Rights: in.Accounts.RightsOf(in.Accounts.Match("u", "127.0.0.1"), auth.Selection{}), In: in, Latest: in}
	equal(t, testing.AllocsPerRun(100, func() {
		if !access.Allows(auth.Select, s.Service.Store.Catalog().Object(catalog.Name{Database: "zq", Name: "zqm"})) {
			t.Fatal("the role's grant does not count")
		}
	}), 0)
}
