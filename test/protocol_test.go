package test

import (
	"database/sql"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	wire "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/freshetdb/freshet/internal/node"
	"github.com/freshetdb/freshet/test/rig"
)

func TestParametersOfEachType(t *testing.T) {
	t.Parallel()
	s := start(t)
	db := connect(t, s.Address())
	check(t, rig.Exec(db, "CREATE TABLE t (k BIGINT, l LARGEINT, d DOUBLE, m DECIMAL(20,4), b BOOLEAN, at DATETIME, s VARCHAR(1000000)) PRIMARY KEY (k)"))
	const insert = "INSERT INTO t VALUES (?, ?, ?, ?, ?, ?, ?)"
	_, err := db.Exec(insert, math.MinInt64, uint64(math.MaxUint64), 0.1, "1234567890123456.7891", true, time.UnixMicro(1_700_000_000_000_001), nil)
	check(t, err)
	equal(t, ask(t, db, "SELECT * FROM t WHERE k = ? LIMIT ?", math.MinInt64, 5),
		"-9223372036854775808 18446744073709551615 0.1 1234567890123456.7891 1 2023-11-14 22:13:20.000001 NULL")
	_, err = db.Exec(insert, 1, 1, math.NaN(), 1, 1, nil, nil)
	equal(t, code(err), 1366)
	_, err = db.Exec(insert, 1, 1, 1, 1, 1, nil, []byte{0xff})
	equal(t, code(err), 1064)

	// With small packets the driver sends a long value ahead, in pieces.
	pieces, err := sql.Open("mysql", fmt.Sprintf("root:%s@tcp(%s)/test?maxAllowedPacket=4096", rig.Password, s.Address()))
	check(t, err)
	defer pieces.Close()
	long := strings.Repeat("é", 100_000)
	_, err = pieces.Exec(insert, 2, nil, nil, nil, nil, nil, long)
	check(t, err)
	equal(t, ask(t, db, "SELECT s FROM t WHERE k = 2"), long)
}

func TestColumnTypesOnTheWire(t *testing.T) {
	t.Parallel()
	db := connect(t, start(t).Address())
	rows, err := db.Query("SELECT 1, count(*) AS n, 1.50, 1e0, 'a', DATE '2026-01-01', now()")
	check(t, err)
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	check(t, err)
	var described []string
	for _, column := range columns {
		described = append(described, column.Name()+" "+column.DatabaseTypeName())
	}
	equal(t, described, []string{"1 TINYINT", "n BIGINT", "1.50 DECIMAL", "1e0 DOUBLE", "'a' VARCHAR", "DATE '2026-01-01' DATE", "now() DATETIME"})
	precision, scale, _ := columns[2].DecimalSize()
	equal(t, [2]int64{precision, scale}, [2]int64{3, 2})
	check(t, rows.Err())
}

func TestTheRestOfTheProtocol(t *testing.T) {
	t.Parallel()
	s := start(t)
	check(t, rig.Exec(connect(t, s.Address()), "CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, v INT)"))
	c, err := client.Connect(s.Address(), "root", rig.Password, "default_catalog.test")
	check(t, err)
	defer c.Close()

	result, err := c.Execute("INSERT IGNORE INTO t VALUES (NULL, 1), (1, 2), (NULL, 3)")
	check(t, err)
	equal(t, [3]uint64{result.InsertId, result.AffectedRows, uint64(result.Warnings)}, [3]uint64{1, 2, 1})

	result, err = c.Execute("SELECT id AS n, ABS(v) FROM t alias")
	check(t, err)
	key := result.Fields[0]
	equal(t, fmt.Sprintf("%s %s %s %s %s %s", key.Schema, key.Table, key.OrgTable, key.Name, key.OrgName, result.Fields[1].Name), "test alias t n id abs(v)")
	equal(t, key.Flag, wire.NOT_NULL_FLAG|wire.PRI_KEY_FLAG|wire.AUTO_INCREMENT_FLAG)

	fields, err := c.FieldList("t", "")
	check(t, err)
	equal(t, string(fields[1].Name), "v")

	// COM_SET_OPTION lets several statements come at once. The first that fails ends them.
	c.ResetSequence()
	check(t, c.WritePacket([]byte{0, 0, 0, 0, wire.COM_SET_OPTION, 0, 0}))
	_, err = c.ReadPacket()
	check(t, err)
	var answers []string
	_, err = c.ExecuteMultiple("SELECT ';'; DELETE FROM t WHERE v = 1; SELECT nope; DELETE FROM t", func(_ *wire.Result, err error) {
		answers = append(answers, fmt.Sprint(err == nil))
	})
	check(t, err)
	equal(t, answers, []string{"true", "true", "false"})
	equal(t, ask(t, connect(t, s.Address()), "SELECT v FROM t"), "3")
}

func TestKillEndsAStatementOrItsSession(t *testing.T) {
	t.Parallel()
	db := connect(t, start(t).Address())
	victim := session(t, db, "CREATE TABLE t (k INT)", "BEGIN", "INSERT INTO t VALUES (1)")
	id := ask(t, victim, "SELECT connection_id()")
	ended := make(chan error)
	go func() {
		_, err := rig.Fetch(victim, endless)
		ended <- err
	}()
	eventually(t, "the query was listed", func() bool { return strings.Contains(ask(t, db, "SHOW PROCESSLIST WHERE Id = "+id), "generate_series") })
	check(t, rig.Exec(db, "KILL QUERY "+id))
	equal(t, code(<-ended), 1317)
	equal(t, ask(t, victim, "SELECT count(*) FROM t"), "1")
	check(t, rig.Exec(db, "KILL "+id))
	eventually(t, "the session ended", func() bool {
		return ask(t, db, "SELECT count(*) FROM information_schema.processlist WHERE id = "+id) == "0"
	})
	equal(t, ask(t, db, "SELECT count(*) FROM t"), "0")
}

func TestLargeStatements(t *testing.T) {
	t.Parallel()
	db := connect(t, start(t, func(config *node.Config) { config.Budget = node.NewBudget(4 << 30) }).Address())
	check(t, rig.Exec(db, "CREATE TABLE t (k INT, v STRING) PRIMARY KEY (k)", rig.LargeInsert("t", 16<<20)))
	equal(t, ask(t, db, "SELECT count(*) > 100000, count(*) = max(k) FROM t"), "1 1")
	equal(t, ask(t, db, "SELECT count(*) FROM t WHERE k IN "+rig.LongList(100_000)), "100000")
	equal(t, ask(t, db, "SELECT count(*) FROM t WHERE k NOT IN (NULL, "+rig.LongList(100_000)[1:]), "0")
}
