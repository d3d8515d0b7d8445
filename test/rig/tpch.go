package rig

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	_ "github.com/duckdb/duckdb-go/v2" // the peer
)

// OpenPeer opens an embedded DuckDB in a file, or in memory for "".
func OpenPeer(path string) (*sql.DB, error) {
	db, err := sql.Open("duckdb", path+"?autoinstall_known_extensions=false")
	if err == nil {
		db.SetMaxIdleConns(64)
	}
	return db, err
}

// Table is a table of TPC-H, whose columns both systems can declare alike.
type Table struct {
	Name, Key, Columns string
}

// Lineitem is the largest table.
var Lineitem = Table{"lineitem", "l_orderkey, l_linenumber", `l_orderkey BIGINT, l_linenumber INT, l_partkey INT, l_suppkey INT,
	l_quantity DECIMAL(15,2), l_extendedprice DECIMAL(15,2), l_discount DECIMAL(15,2), l_tax DECIMAL(15,2), l_returnflag VARCHAR(1),
	l_linestatus VARCHAR(1), l_shipdate DATE, l_commitdate DATE, l_receiptdate DATE, l_shipinstruct VARCHAR(25),
	l_shipmode VARCHAR(10), l_comment VARCHAR(44)`}

// Tables lists the tables of TPC-H.
var Tables = []Table{
	Lineitem,
	{"orders", "o_orderkey", `o_orderkey BIGINT, o_custkey INT, o_orderstatus VARCHAR(1), o_totalprice DECIMAL(15,2), o_orderdate DATE,
		o_orderpriority VARCHAR(15), o_clerk VARCHAR(15), o_shippriority INT, o_comment VARCHAR(79)`},
	{"partsupp", "ps_partkey, ps_suppkey", `ps_partkey INT, ps_suppkey INT, ps_availqty INT, ps_supplycost DECIMAL(15,2),
		ps_comment VARCHAR(199)`},
	{"part", "p_partkey", `p_partkey INT, p_name VARCHAR(55), p_mfgr VARCHAR(25), p_brand VARCHAR(10), p_type VARCHAR(25), p_size INT,
		p_container VARCHAR(10), p_retailprice DECIMAL(15,2), p_comment VARCHAR(23)`},
	{"customer", "c_custkey", `c_custkey INT, c_name VARCHAR(25), c_address VARCHAR(40), c_nationkey INT, c_phone VARCHAR(15),
		c_acctbal DECIMAL(15,2), c_mktsegment VARCHAR(10), c_comment VARCHAR(117)`},
	{"supplier", "s_suppkey", `s_suppkey INT, s_name VARCHAR(25), s_address VARCHAR(40), s_nationkey INT, s_phone VARCHAR(15),
		s_acctbal DECIMAL(15,2), s_comment VARCHAR(101)`},
	{"nation", "n_nationkey", "n_nationkey INT, n_name VARCHAR(25), n_regionkey INT, n_comment VARCHAR(152)"},
	{"region", "r_regionkey", "r_regionkey INT, r_name VARCHAR(25), r_comment VARCHAR(152)"},
}

// Names lists the table's columns.
func (t Table) Names() string {
	var names []string
	for definition := range strings.SplitSeq(strings.Join(strings.Fields(t.Columns), " "), ", ") {
		names = append(names, strings.Fields(definition)[0])
	}
	return strings.Join(names, ", ")
}

func (t Table) required() string {
	return strings.ReplaceAll(strings.Join(strings.Fields(t.Columns), " "), ", ", " NOT NULL, ") + " NOT NULL"
}

// Create declares the table in Freshet, with its key.
func (t Table) Create() string {
	return fmt.Sprintf("CREATE TABLE %s (%s) PRIMARY KEY (%s)", t.Name, t.required(), t.Key)
}

// CreateInPeer declares the table in DuckDB, with or without its key.
func (t Table) CreateInPeer(keyed bool) string {
	if keyed {
		return fmt.Sprintf("CREATE TABLE %s (%s, PRIMARY KEY (%s))", t.Name, t.required(), t.Key)
	}
	return fmt.Sprintf("CREATE TABLE %s (%s)", t.Name, t.required())
}

// File returns the path of the table's Parquet file.
func (t Table) File(dir string) string { return filepath.Join(dir, t.Name+".parquet") }

// Load fills the table in Freshet from a file.
func (t Table) Load(file string) string {
	return fmt.Sprintf(`INSERT INTO %s SELECT %s FROM FILES("path" = "file://%s", "format" = "parquet")`, t.Name, t.Names(), file)
}

// LoadInPeer fills the table in DuckDB from a file.
func (t Table) LoadInPeer(file string) string {
	return fmt.Sprintf("INSERT INTO %s SELECT %s FROM '%s'", t.Name, t.Names(), file)
}

// Generate writes TPC-H at a scale factor into dir as Parquet, unless it is there already.
func Generate(dir string, scale float64) error {
	complete := filepath.Join(dir, "complete")
	if _, err := os.Stat(complete); err == nil {
		return nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	peer, err := OpenPeer("")
	if err != nil {
		return err
	}
	defer peer.Close()
	statements := []string{"SET temp_directory = '" + filepath.Join(dir, "spill") + "'", fmt.Sprintf("CALL dbgen(sf = %g)", scale)}
	for _, table := range Tables {
		statements = append(statements, fmt.Sprintf("COPY %s TO '%s'", table.Name, table.File(dir)))
	}
	if err := Exec(peer, statements...); err != nil {
		return err
	}
	return os.WriteFile(complete, nil, 0o644)
}

// Queries returns the 22 queries of TPC-H, as the peer ships them.
func Queries(peer *sql.DB) ([]string, error) { return queriesOf(peer, "tpch") }

func queriesOf(peer *sql.DB, benchmark string) ([]string, error) {
	rows, err := Fetch(peer, "SELECT query FROM "+benchmark+"_queries() ORDER BY query_nr")
	var queries []string
	for _, row := range rows {
		queries = append(queries, row[0])
	}
	return queries, err
}

// OnePercentUpdates change one row in a hundred of the two large tables, spread through them.
var OnePercentUpdates = []string{
	"UPDATE lineitem SET l_quantity = l_quantity + 1, l_extendedprice = l_extendedprice + 1 WHERE (l_orderkey + l_partkey) % 100 = 7",
	"UPDATE orders SET o_totalprice = o_totalprice + 1 WHERE (o_orderkey + o_custkey) % 100 = 7",
}
