package test

import (
	"errors"
	"hash/crc32"
	"math/rand/v2"
	"path"
	"strconv"
	"testing"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/node"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/test/rig"
	"github.com/freshetdb/freshet/test/sqltest"
)

func TestSQL(t *testing.T) {
	plain := func(t *testing.T) sqltest.Target { return start(t) }
	for _, configuration := range []sqltest.Configuration{
		{Name: "default", Start: plain, Traits: []string{"cubes", "tiers", "default"}},
		{Name: "prepared", Start: plain, Prepared: true, Traits: []string{"cubes", "tiers"}},
		{Name: "general", Start: plain, Setup: []string{"SET enable_short_circuit = false"}, Traits: []string{"cubes", "tiers"}},
		{Name: "no cubes", Start: plain, Setup: []string{"SET enable_materialized_view_rewrite = false"}, Traits: []string{"tiers"}},
		{Name: "killed", Start: startKillable, Traits: []string{"cubes", "tiers"}},
		{Name: "tiny", Start: func(t *testing.T) sqltest.Target { return start(t, tiny) }, Traits: []string{"cubes", "tiers"}},
		{Name: "cold", Start: startMoving(1), Between: move, Traits: []string{"cubes"}},
		{Name: "mixed", Start: startMoving(3, tiny), Between: move, Traits: []string{"cubes"}},
	} {
		t.Run(configuration.Name, func(t *testing.T) { sqltest.Run(t, "sql/*.test", configuration) })
	}
}

// TestSQLOnNodes gives each file one of these warehouses, and with -long each in turn.
func TestSQLOnNodes(t *testing.T) {
	shapes := []struct{ nodes, choices, broadcastRows int }{{4, 3, 0}, {1, 3, 1000}, {2, 1, 0}, {2, 3, 3}, {4, 1, 1000}}
	for round := range effort(1, 1, len(shapes)) {
		begin := func(t *testing.T) sqltest.Target {
			shape := shapes[(round+int(crc32.ChecksumIEEE([]byte(path.Base(t.Name())))))%len(shapes)]
			t.Logf("%+v", shape)
			m := startMoving(shape.choices, clustered)(t).(*moving)
			m.scale(shape.nodes)
			check(t, m.Service.Store.Define(&catalog.Change{SetGlobals: map[string]string{"broadcast_row_limit": strconv.Itoa(shape.broadcastRows)}}))
			return m
		}
		t.Run(strconv.Itoa(round), func(t *testing.T) {
			sqltest.Run(t, "sql/*.test", sqltest.Configuration{Start: begin, Between: move, Traits: []string{"cubes"}})
		})
	}
}

// moving is a server whose tables change tiers when they have changed.
type moving struct {
	*server
	// Its choices are the first of: all cold, some partitions cold, all hot.
	choices int
	random  *rand.Rand
	seen    map[catalog.ID]uint64
}

func startMoving(choices int, options ...func(*node.Config)) func(*testing.T) sqltest.Target {
	return func(t *testing.T) sqltest.Target {
		return &moving{start(t, append(options, eager, smallFiles)...), choices, rand.New(rand.NewPCG(1, 1)), map[catalog.ID]uint64{}}
	}
}

func move(target sqltest.Target) {
	m := target.(*moving)
	for _, schema := range m.Service.Store.Catalog().Tables() {
		snapshot := m.Service.Store.Snapshot()
		table := snapshot.Table(schema.ID)
		if snapshot.Release(); table == nil || m.seen[schema.ID] == table.Commit {
			continue
		}
		m.seen[schema.ID] = table.Commit
		choice := m.random.IntN(m.choices)
		order := plan.Tiering{Table: schema.ID, Whole: true, Moves: true, Cold: choice < 2}
		if choice == 1 {
			order.Partitions = []string{}
			for i, file := range table.Lake.Clone().Files {
				if i%2 == 0 {
					order.Partitions = append(order.Partitions, file.Partition)
				}
			}
		}
		if err := m.Service.Lake.Tier(m.t.Context(), order); !errors.Is(err, catalog.ErrChanged) {
			check(m.t, err)
		}
	}
}

// killable is a real process that restarts by being killed, so that it recovers from its log.
type killable struct {
	t             *testing.T
	data, imports string
	process       *rig.Process
}

func startKillable(t *testing.T) sqltest.Target {
	k := &killable{t: t, data: t.TempDir(), imports: t.TempDir()}
	k.Restart()
	t.Cleanup(func() { k.process.Kill() })
	return k
}

func (k *killable) Address() string   { return k.process.SQLAddress }
func (k *killable) ImportDir() string { return k.imports }

func (k *killable) Restart() {
	if k.process != nil {
		k.process.Kill()
	}
	process, err := rig.Serve(binary(k.t), k.data, "--import-dir", k.imports)
	check(k.t, err)
	k.process = process
}
