package main

import (
	"fmt"
	"math"
	"os"
	"path/filepath"

	"github.com/freshetdb/freshet/test/rig"
)

// starTables are those of the Star Schema Benchmark (O'Neil, O'Neil and Chen), with the columns that its queries use and a few more.
var starTables = []rig.Table{
	{Name: "lineorder", Key: "lo_orderkey, lo_linenumber", Columns: `lo_orderkey BIGINT, lo_linenumber INT, lo_custkey INT, lo_partkey INT, lo_suppkey INT,
		lo_orderdate INT, lo_orderpriority VARCHAR(15), lo_quantity INT, lo_extendedprice INT, lo_discount INT, lo_revenue INT, lo_supplycost INT, lo_tax INT,
		lo_shipmode VARCHAR(10)`},
	{Name: "customer", Key: "c_custkey", Columns: "c_custkey INT, c_name VARCHAR(25), c_city VARCHAR(10), c_nation VARCHAR(15), c_region VARCHAR(12)"},
	{Name: "supplier", Key: "s_suppkey", Columns: "s_suppkey INT, s_name VARCHAR(25), s_city VARCHAR(10), s_nation VARCHAR(15), s_region VARCHAR(12)"},
	{Name: "part", Key: "p_partkey", Columns: "p_partkey INT, p_mfgr VARCHAR(6), p_category VARCHAR(7), p_brand1 VARCHAR(9), p_size INT"},
	{Name: "dates", Key: "d_datekey", Columns: "d_datekey INT, d_year INT, d_yearmonthnum INT, d_yearmonth VARCHAR(7), d_weeknuminyear INT"},
}

// starSizes gives the customers, suppliers and parts at a scale.
func starSizes(scale float64) (customers, suppliers, parts int) {
	return int(30_000 * scale), max(int(2000*scale), 1), int(200_000 * min(scale, math.Floor(1+math.Log2(max(scale, 1)))))
}

// generateStar derives the benchmark's tables from those of TPC-H, as its authors did, and returns their directory.
func (b *bench) generateStar() (string, error) {
	dir := filepath.Join(b.files, "star")
	if _, err := os.Stat(starTables[len(starTables)-1].File(dir)); err == nil {
		return dir, nil
	}
	peer, err := rig.OpenPeer("")
	if err != nil {
		return "", err
	}
	defer peer.Close()
	customers, suppliers, parts := starSizes(b.scale)
	files := func(table string) string { return "'" + filepath.Join(b.files, table+".parquet") + "'" }
	places := func(prefix, key string, count int) string {
		return fmt.Sprintf(`SELECT n::INT, '%[1]s#' || n, rpad(n_name, 9, ' ') || hash(n, '%[1]s') %% 10, n_name, r_name FROM range(1, %[2]d + 1) t (n)
			JOIN %[3]s ON n_nationkey = hash(n, '%[5]s') %% 25 JOIN %[4]s ON r_regionkey = n_regionkey ORDER BY n`, prefix, count, files("nation"), files("region"), key)
	}
	sources := []string{
		fmt.Sprintf(`SELECT l_orderkey, l_linenumber::INT, (1 + hash(o_orderkey) %% %d)::INT, (1 + l_partkey %% %d)::INT, (1 + l_suppkey %% %d)::INT,
			strftime(o_orderdate, '%%Y%%m%%d')::INT, o_orderpriority, l_quantity::INT, (l_extendedprice * 100)::INT, (l_discount * 100)::INT,
			(l_extendedprice * 100 * (1 - l_discount))::INT, (l_extendedprice * 60 / l_quantity)::INT, (l_tax * 100)::INT, l_shipmode
			FROM %s JOIN %s ON l_orderkey = o_orderkey ORDER BY 1, 2`, customers, parts, suppliers, files("lineitem"), files("orders")),
		places("Customer", "c", customers), places("Supplier", "s", suppliers),
		fmt.Sprintf(`SELECT n::INT, 'MFGR#' || (1 + hash(n, 1) %% 5) AS m, m || (1 + hash(n * 7919) %% 5) AS c, c || (1 + hash(n * 104729) %% 40), (1 + n %% 50)::INT
			FROM range(1, %d + 1) t (n)`, parts),
		`SELECT strftime(d, '%Y%m%d')::INT, year(d)::INT, strftime(d, '%Y%m')::INT, strftime(d, '%b%Y'), (1 + dayofyear(d) // 7)::INT
			FROM range(DATE '1992-01-01', DATE '1999-01-01', INTERVAL 1 DAY) t (d)`,
	}
	err = os.MkdirAll(dir, 0o755)
	for i := 0; i < len(sources) && err == nil; i++ {
		err = rig.Exec(peer, fmt.Sprintf("COPY (FROM (%s) t (%s)) TO '%s'", sources[i], starTables[i].Names(), starTables[i].File(dir)))
	}
	return dir, err
}

const (
	byDate     = " JOIN dates ON lo_orderdate = d_datekey"
	byCustomer = " JOIN customer ON lo_custkey = c_custkey"
	bySupplier = " JOIN supplier ON lo_suppkey = s_suppkey"
	byPart     = " JOIN part ON lo_partkey = p_partkey"

	discounts = "sum(lo_extendedprice * lo_discount) FROM lineorder" + byDate
	brands    = "sum(lo_revenue) AS revenue FROM lineorder" + byPart + bySupplier + byDate
	trade     = "sum(lo_revenue) AS revenue FROM lineorder" + byCustomer + bySupplier + byDate
	profits   = "sum(lo_revenue - lo_supplycost) AS profit FROM lineorder" + byCustomer + bySupplier + byPart + byDate
)

func grouped(groups, measure, condition string) string {
	return fmt.Sprintf("SELECT %s, %s WHERE %s GROUP BY %[1]s", groups, measure, condition)
}

// starCubes has one for each flight of queries, and a finer one where a flight drills down.
var starCubes = [][2]string{
	{"discounts", grouped("d_year, d_yearmonthnum, d_weeknuminyear, lo_discount, lo_quantity", discounts, "true")},
	{"brands", grouped("d_year, p_category, p_brand1, s_region", brands, "true")},
	{"trade", grouped("d_year, c_region, c_nation, c_city, s_region, s_nation, s_city", trade, "true")},
	{"trade_monthly", grouped("d_year, d_yearmonth, c_city, s_city", trade, "true")},
	{"profits", grouped("d_year, c_region, c_nation, s_region, s_nation, p_mfgr, p_category", profits, "true")},
	{"profits_by_brand", grouped("d_year, c_region, s_nation, s_city, p_category, p_brand1", profits, "true")},
}

const (
	twoCities  = "c_city IN ('UNITED KI1', 'UNITED KI5') AND s_city IN ('UNITED KI1', 'UNITED KI5')"
	sixYears   = " AND d_year >= 1992 AND d_year <= 1997"
	inAmerica  = "c_region = 'AMERICA' AND s_region = 'AMERICA' AND (p_mfgr = 'MFGR#1' OR p_mfgr = 'MFGR#2')"
	twoYears   = " AND (d_year = 1997 OR d_year = 1998)"
	cityTrade  = "c_city, s_city, d_year"
	tradeOrder = " ORDER BY d_year, revenue DESC, 1, 2"
)

var starQueries = []string{
	"SELECT " + discounts + " WHERE d_year = 1993 AND lo_discount BETWEEN 1 AND 3 AND lo_quantity < 25",
	"SELECT " + discounts + " WHERE d_yearmonthnum = 199401 AND lo_discount BETWEEN 4 AND 6 AND lo_quantity BETWEEN 26 AND 35",
	"SELECT " + discounts + " WHERE d_weeknuminyear = 6 AND d_year = 1994 AND lo_discount BETWEEN 5 AND 7 AND lo_quantity BETWEEN 26 AND 35",
	grouped("d_year, p_brand1", brands, "p_category = 'MFGR#12' AND s_region = 'AMERICA'") + " ORDER BY 1, 2",
	grouped("d_year, p_brand1", brands, "p_brand1 BETWEEN 'MFGR#2221' AND 'MFGR#2228' AND s_region = 'ASIA'") + " ORDER BY 1, 2",
	grouped("d_year, p_brand1", brands, "p_brand1 = 'MFGR#2239' AND s_region = 'EUROPE'") + " ORDER BY 1, 2",
	grouped("c_nation, s_nation, d_year", trade, "c_region = 'ASIA' AND s_region = 'ASIA'"+sixYears) + tradeOrder,
	grouped(cityTrade, trade, "c_nation = 'UNITED STATES' AND s_nation = 'UNITED STATES'"+sixYears) + tradeOrder,
	grouped(cityTrade, trade, twoCities+sixYears) + tradeOrder,
	grouped(cityTrade, trade, twoCities+" AND d_yearmonth = 'Dec1997'") + tradeOrder,
	grouped("d_year, c_nation", profits, inAmerica) + " ORDER BY 1, 2",
	grouped("d_year, s_nation, p_category", profits, inAmerica+twoYears) + " ORDER BY 1, 2, 3",
	grouped("d_year, s_city, p_brand1", profits, "c_region = 'AMERICA' AND s_nation = 'UNITED STATES' AND p_category = 'MFGR#14'"+twoYears) + " ORDER BY 1, 2, 3",
}
