package test

import (
	"database/sql"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/freshetdb/freshet/internal/node"
	"github.com/freshetdb/freshet/test/rig"
)

// groupsOf cuts the lake's row groups short enough for small tables to have many.
func groupsOf(bytes int64) func(*node.Config) {
	return func(config *node.Config) { config.Budget.Lake.GroupBytes = bytes }
}

// rewrite keeps giving the rows of some keys their own values, which makes cold ones hot, until the test ends.
func rewrite(t *testing.T, db *sql.DB, update string) {
	var writing sync.WaitGroup
	t.Cleanup(writing.Wait)
	writing.Go(func() {
		for key := 1; t.Context().Err() == nil; key += 97 {
			if _, err := db.Exec(update, key%10_000); err != nil {
				t.Error(err)
				return
			}
			time.Sleep(100 * time.Millisecond)
		}
	})
}

// onWarehouses calls run on one, two and four nodes. Joins of tables as small as these are shuffled only under a low limit.
func onWarehouses(t *testing.T, s *server, db *sql.DB, run func(client *sql.Conn, round int)) {
	for round, shape := range [][2]int{{1, 1 << 20}, {2, 100}, {4, 1 << 20}, {4, 0}} {
		s.scale(shape[0])
		t.Logf("%d nodes, which copy up to %d rows", shape[0], shape[1])
		run(session(t, db, fmt.Sprint("SET broadcast_row_limit = ", shape[1])), round)
	}
}

func TestTPCHAgreesWithDuckDB(t *testing.T) {
	t.Parallel()
	s := start(t, clustered, groupsOf(2<<20))
	db := connect(t, s.Address())
	peer, err := rig.OpenPeer("")
	check(t, err)
	defer peer.Close()
	check(t, rig.Generate(s.ImportDir(), 0.05))
	for _, table := range rig.Tables {
		check(t, rig.Exec(db, table.Create(), table.Load(table.File(s.ImportDir()))))
		check(t, rig.Exec(peer, table.CreateInPeer(false), table.LoadInPeer(table.File(s.ImportDir()))))
	}
	queries, err := rig.Queries(peer)
	check(t, err)
	equal(t, len(queries), 22)
	agree := func(client rig.Client) {
		for i, query := range queries {
			if err := rig.AgreeOn(query, client, peer); err != nil {
				t.Errorf("query %d: %v", i+1, err)
			}
		}
	}
	agree(db)
	check(t, rig.Exec(db, rig.OnePercentUpdates...))
	check(t, rig.Exec(peer, rig.OnePercentUpdates...))
	agree(db)

	for _, table := range rig.Tables[:len(rig.Tables)-2] {
		check(t, rig.Exec(db, "ALTER TABLE "+table.Name+" MOVE PARTITION (*) TO COLD"))
	}
	check(t, rig.Exec(db, rig.OnePercentUpdates...))
	check(t, rig.Exec(peer, rig.OnePercentUpdates...))
	rewrite(t, db, "UPDATE lineitem SET l_comment = concat(left(l_comment, 30), '!') WHERE l_orderkey = ?")
	onWarehouses(t, s, db, func(client *sql.Conn, _ int) {
		agree(client)
		for i := 0; i < len(queries) && len(s.nodes) > 1; i++ {
			plan := ask(t, client, "EXPLAIN "+queries[i])
			if !strings.Contains(plan, "split into") || strings.Contains(plan, "cannot be split") || !strings.Contains(plan, "compute nodes;") {
				t.Errorf("query %d is not split: %s", i+1, plan)
			}
		}
	})
}

func TestTPCDSAgreesWithDuckDB(t *testing.T) {
	t.Parallel()
	s := start(t, clustered, groupsOf(2<<20))
	db := connect(t, s.Address())
	peer, err := rig.OpenPeer("")
	check(t, err)
	defer peer.Close()
	queries, err := rig.LoadTPCDS(db, peer, s.ImportDir(), 0.05)
	check(t, err)
	equal(t, len(queries), 99)
	// Without -long, each warehouse gets one query in so many.
	agree := func(client rig.Client, first, step int) {
		for i := first % step; i < len(queries); i += step {
			if err := rig.AgreeWithin(rig.TPCDSSlack, queries[i], client, peer); err != nil {
				t.Errorf("query %d: %v", i+1, err)
			}
		}
	}
	agree(db, 0, 1)

	for _, table := range strings.Fields("store_sales store_returns catalog_sales web_sales inventory customer customer_demographics item date_dim") {
		check(t, rig.Exec(db, "ALTER TABLE "+table+" MOVE PARTITION (*) TO COLD"))
	}
	rewrite(t, db, "UPDATE store_sales SET ss_quantity = ss_quantity WHERE ss_ticket_number = ?")
	onWarehouses(t, s, db, func(client *sql.Conn, round int) { agree(client, round, effort(4, 4, 1)) })
}
