package bind

import (
	"time"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
)

// binRetention is how long what was dropped can be recovered.
const binRetention = 24 * time.Hour

func expiry() int64 { return time.Now().Add(binRetention).Unix() }

// staged has a statement first create a hidden table with a schema.
func staged(define *plan.Define, purpose catalog.Purpose, table *catalog.Table) *catalog.Binned {
	table.Previous = 0
	entry := &catalog.Binned{Purpose: purpose, Name: table.FullName(), Expires: expiry(), Table: table}
	define.Stages = append(define.Stages, entry)
	return entry
}

// changing starts a statement that fails if a table changes under it.
func changing(table *catalog.Table) *plan.Define {
	return (&plan.Define{}).Then(catalog.Change{Expect: &catalog.Stamp{ID: table.ID, Version: table.Version}})
}

// swapIn has a staged table take the place of another.
func swapIn(define *plan.Define, old, staged *catalog.Table) {
	define.Alone, staged.Previous = old, old.ID
	define.Then(catalog.Change{ReplaceTable: new(old.FullName())}, catalog.Change{RestoreTable: staged})
}

func (b *binder) truncate(s *syntax.Truncate) *plan.Define {
	table := b.target(&s.TableName, auth.Delete)
	if s.Partitions.Temporary {
		return &plan.Define{Writes: []*plan.Write{deletion(table, nil)}}
	}
	define := changing(table)
	if s.Partitions.Given() {
		define.Alone, define.Writes = table, []*plan.Write{deletion(table, b.choosing(s, table, s.Partitions))}
		return define
	}
	empty := table.Clone()
	empty.FirstNumber, empty.Previous = 0, table.ID
	return define.Then(catalog.Change{ReplaceTable: new(table.FullName())}, catalog.Change{CreateTable: empty})
}

// overwrite fills a hidden table first, since its source may read the rows that it replaces.
func (b *binder) overwrite(s *syntax.Insert, table *catalog.Table) *plan.Define {
	chosen := s.Table.Partitions
	if chosen.Temporary {
		fail(s.Table, fault.Unsupported, "INSERT OVERWRITE of a temporary partition is not supported")
	}
	dynamic, _ := b.Session.Variable("dynamic_overwrite", false)
	whole := !chosen.Given() && (table.Partitioning == nil || !dynamic.Value.True())
	define := changing(table)
	scratch := staged(define, catalog.Scratch, table.Clone()).Table
	in := &insertion{Insert: s, table: scratch, numbers: table}
	if whole {
		scratch.FirstNumber, in.numbers = b.Session.NextNumber(table), scratch
	}
	define.Counted = b.insertInto(in, nil)
	if define.Writes = []*plan.Write{define.Counted}; whole {
		swapIn(define, table, scratch)
		return define
	}
	choose := func(fields []field) plan.Expr {
		if chosen.Given() {
			return b.choosing(s, table, chosen)(fields)
		}
		scan, newFields := scanOf(scratch, "")
		var same []plan.Expr
		theirs := partitioned(s, scratch, newFields).order()
		for i, key := range partitioned(s, table, fields).order() {
			same = append(same, resolve(s, "<=>", key, theirs[i]))
		}
		return &plan.Subquery{Kind: plan.Exists, Query: &plan.Filter{Input: scan, Predicate: function.And(same...)}}
	}
	define.Alone, define.Writes = table, append(define.Writes, deletion(table, choose), b.copying(s, "REPLACE", scratch, table, nil))
	return define
}
