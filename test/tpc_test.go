package test

import (
	"testing"

	"github.com/freshetdb/freshet/test/rig"
)

func TestTPCHAgreesWithDuckDB(t *testing.T) {
	t.Parallel()
	s := start(t)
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
	for _, updates := range [][]string{nil, rig.OnePercentUpdates} {
		check(t, rig.Exec(db, updates...))
		check(t, rig.Exec(peer, updates...))
		for i, query := range queries {
			if err := rig.AgreeOn(query, db, peer); err != nil {
				t.Errorf("query %d: %v", i+1, err)
			}
		}
	}
}

func TestTPCDSAgreesWithDuckDB(t *testing.T) {
	t.Parallel()
	s := start(t)
	db := connect(t, s.Address())
	peer, err := rig.OpenPeer("")
	check(t, err)
	defer peer.Close()
	queries, err := rig.LoadTPCDS(db, peer, s.ImportDir(), 0.05)
	check(t, err)
	equal(t, len(queries), 99)
	for i, query := range queries {
		if err := rig.AgreeWithin(rig.TPCDSSlack, query, db, peer); err != nil {
			t.Errorf("query %d: %v", i+1, err)
		}
	}
}
