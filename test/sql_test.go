package test

import (
	"testing"

	"github.com/freshetdb/freshet/test/rig"
	"github.com/freshetdb/freshet/test/sqltest"
)

func TestSQL(t *testing.T) {
	plain := func(t *testing.T) sqltest.Target { return start(t) }
	for _, configuration := range []sqltest.Configuration{
		{Name: "default", Start: plain, Traits: []string{"cubes", "default"}},
		{Name: "prepared", Start: plain, Prepared: true, Traits: []string{"cubes"}},
		{Name: "general", Start: plain, Setup: []string{"SET enable_short_circuit = false"}, Traits: []string{"cubes"}},
		{Name: "no cubes", Start: plain, Setup: []string{"SET enable_materialized_view_rewrite = false"}},
		{Name: "killed", Start: startKillable, Traits: []string{"cubes"}},
		{Name: "tiny", Start: func(t *testing.T) sqltest.Target { return start(t, tiny) }, Traits: []string{"cubes"}},
	} {
		t.Run(configuration.Name, func(t *testing.T) { sqltest.Run(t, "sql/*.test", configuration) })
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
