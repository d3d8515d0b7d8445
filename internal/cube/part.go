package cube

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/sql/plan"
)

// part is cells in a scratch table of the executor, which spills it to disk as memory requires.
type part struct {
	set        *Set
	table      string
	cells      int64
	references atomic.Int64
}

// store makes a part of a plan's rows.
func (s *Set) store(ctx context.Context, cells plan.Node) (*part, error) {
	var inputs engine.Inputs
	defer inputs.Release()
	sql, err := query.Runner{Engine: s.engine}.SQL(ctx, &inputs, cells)
	if err != nil {
		return nil, err
	}
	p := &part{set: s, table: fmt.Sprintf("memory.cube_part_%d", s.partsMade.Add(1))}
	p.references.Store(1)
	if err = s.engine.Exec(ctx, "CREATE TABLE "+p.table+" AS "+sql); err == nil {
		p.cells, err = s.engine.Count(ctx, p.table)
	}
	if err != nil {
		p.release()
		return nil, err
	}
	return p, nil
}

func (p *part) node(output []*plan.Column, origin string) plan.Node {
	return &query.Relation{Output: output, Origin: origin, Source: func(context.Context, *engine.Inputs) (string, error) { return p.table, nil }}
}

func releaseAll(parts []*part) {
	for _, p := range parts {
		p.release()
	}
}

func (p *part) release() {
	if p != nil && p.references.Add(-1) == 0 {
		if err := p.set.engine.Exec(context.Background(), "DROP TABLE IF EXISTS "+p.table); err != nil {
			p.set.logger.Warn("part of a cube stays until the next start", "cause", err)
		}
	}
}
