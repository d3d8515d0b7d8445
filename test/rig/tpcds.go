package rig

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"strings"
)

// TPCDSSlack is for AgreeWithin: quotients have at least six places, and those of eight are multiplied by 100 and added up.
const TPCDSSlack = 1e-6

// inBothDialects restates two queries. Freshet refuses a date plus a number, and the peer
// would round the quotient 0.575 down, as it divides decimals in floating point.
var inBothDialects = strings.NewReplacer("d1.d_date + 5", "d1.d_date + INTERVAL 5 DAY",
	"round((ss_qty*1.00)/(coalesce(ws_qty,0)+coalesce(cs_qty,0)),2)", "round(cast((ss_qty*1.00)/(coalesce(ws_qty,0)+coalesce(cs_qty,0)) AS decimal(38,8)),2)")

// LoadTPCDS generates TPC-DS at a scale factor in the peer, copies it to Freshet
// through Parquet files in importDir, and returns the 99 queries for both.
func LoadTPCDS(freshet, peer *sql.DB, importDir string, scale float64) ([]string, error) {
	if err := Exec(peer, "SET GLOBAL default_null_order = 'nulls_first_on_asc_last_on_desc'", fmt.Sprintf("CALL dsdgen(sf = %g)", scale), "CHECKPOINT"); err != nil {
		return nil, err
	}
	tables, err := Fetch(peer, `SELECT table_name, string_agg(column_name || ' ' || data_type, ', ' ORDER BY ordinal_position)
		FROM information_schema.columns GROUP BY table_name`)
	if err != nil {
		return nil, err
	}
	for _, table := range tables {
		name, columns, file := table[0], strings.ReplaceAll(table[1], "VARCHAR", "STRING"), filepath.Join(importDir, "tpcds-"+table[0]+".parquet")
		if err := Exec(peer, fmt.Sprintf("COPY %s TO '%s'", name, file)); err != nil {
			return nil, err
		}
		if err := Exec(freshet, fmt.Sprintf("CREATE TABLE %s (%s)", name, columns), fmt.Sprintf(`INSERT INTO %s SELECT * FROM FILES("path" = "%s")`, name, file)); err != nil {
			return nil, err
		}
	}
	queries, err := queriesOf(peer, "tpcds")
	for i := range queries {
		queries[i] = inBothDialects.Replace(queries[i])
	}
	return queries, err
}
