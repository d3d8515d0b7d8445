package test

import (
	"testing"

	"github.com/freshetdb/freshet/test/sqltest"
)

func TestSQL(t *testing.T) {
	plain := func(t *testing.T) sqltest.Target { return start(t) }
	for _, configuration := range []sqltest.Configuration{
		{Name: "default", Start: plain, Traits: []string{"cubes", "default"}},
		{Name: "prepared", Start: plain, Prepared: true, Traits: []string{"cubes"}},
		{Name: "general", Start: plain, Setup: []string{"SET enable_short_circuit = false"}, Traits: []string{"cubes"}},
		{Name: "no cubes", Start: plain, Setup: []string{"SET enable_materialized_view_rewrite = false"}},
		{Name: "tiny", Start: func(t *testing.T) sqltest.Target { return start(t, tiny) }, Traits: []string{"cubes"}},
	} {
		t.Run(configuration.Name, func(t *testing.T) { sqltest.Run(t, "sql/*.test", configuration) })
	}
}
