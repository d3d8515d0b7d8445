package bind

import (
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/types"
)

// insertion is an INSERT while it is bound.
type insertion struct {
	*syntax.Insert
	table *catalog.Table
	// numbers is the table whose AUTO_INCREMENT is used.
	numbers *catalog.Table
	// targets[i] is the column that the source's i-th value goes to.
	targets []int
	// kept lists the columns in which a stored row keeps its values.
	kept []int
	// columns are those of the table, without NOT NULL where a later step fills in the value.
	columns []catalog.Column
}

func (b *binder) insert(s *syntax.Insert) (bound plan.Statement) {
	table := b.target(&s.Table, auth.Insert)
	if s.Verb == "OVERWRITE" || s.Verb == "REPLACE" && table.MySQL {
		b.needOn(s, auth.Delete, table.FullName())
	}
	if s.OnDuplicate != nil {
		b.needOn(s, auth.Update, table.FullName())
	}
	checkInsertProperties(s.Properties)
	err := try(func() {
		if s.Verb == "OVERWRITE" {
			bound = b.overwrite(s, table)
		} else {
			bound = b.insertInto(&insertion{Insert: s, table: table, numbers: table}, nil)
		}
	})
	check(s, table.RowError(err))
	return bound
}

func checkInsertProperties(properties []syntax.Property) {
	for _, property := range properties {
		if setting := strings.ToLower(property.Key + "=" + property.Value); setting != "strict_mode=true" && setting != "max_filter_ratio=0" {
			fail(property, fault.Unsupported, "the property %q = %q is not supported in INSERT", property.Key, property.Value)
		}
	}
}

// insertInto binds an INSERT. query is its source, if that is bound already.
func (b *binder) insertInto(in *insertion, query *plan.Query) *plan.Write {
	var values *syntax.Values
	if s := in.Source; query == nil && s.OrderBy == nil && s.Limit == nil && s.With == nil && !in.ByName {
		values, _ = s.Body.(*syntax.Values)
	}
	var source plan.Node
	var row []plan.Expr
	if values != nil {
		b.chooseColumns(in, len(values.Rows[0]), nil)
		source = b.insertValues(in, values)
		row = plan.Exprs(source.Columns())
	} else {
		if query == nil {
			query = b.query(in.Source, nil)
		}
		b.chooseColumns(in, len(query.Names), query.Names)
		source, row = query.Root, make([]plan.Expr, len(in.columns))
		if len(query.Names) != len(in.targets) {
			fail(in.Source, fault.ColumnCount, "the query gives %d columns, but %d are needed", len(query.Names), len(in.targets))
		}
		for i, given := range source.Columns() {
			row[in.targets[i]] = assign(in, given, &in.columns[in.targets[i]])
		}
	}
	b.fillIn(in, row)
	return b.stored(in, projected(source, in.table, row))
}

// chooseColumns decides where the values of a source with the given columns go.
func (b *binder) chooseColumns(in *insertion, width int, headings []string) {
	table, names := in.table, in.Columns
	for i := 0; in.ByName && i < len(headings); i++ {
		names = append(names, syntax.Name{At: in.Source.At, Parts: headings[i : i+1]})
	}
	in.targets, in.columns = ordinals(table, names), table.Columns
	listed := names != nil || width == 0
	partial := listed && table.Model == catalog.PrimaryKey && !table.MySQL && in.Verb == "INSERT" && in.OnDuplicate == nil
	for i := range table.Columns {
		column := &table.Columns[i]
		// A dump gives values for generated columns too.
		if !listed && (column.Generated == "" || width == len(table.Columns)) {
			in.targets = append(in.targets, i)
		}
		kept := partial && column.Generated == "" && !slices.Contains(in.targets, i) && !slices.Contains(table.Key, i)
		if kept {
			in.kept = append(in.kept, i)
		}
		if column.NotNull && (kept || column.AutoIncrement || column.Generated != "") {
			if &in.columns[0] == &table.Columns[0] {
				in.columns = slices.Clone(in.columns)
			}
			in.columns[i].NotNull = false
		}
	}
}

// fillIn gives the columns without a value their defaults, and numbers the row.
func (b *binder) fillIn(in *insertion, row []plan.Expr) {
	for i := range row {
		column := &in.table.Columns[i]
		if len(in.targets) < len(row) && !slices.Contains(in.targets, i) {
			row[i] = b.assignment(in, nil, &in.columns[i], nil)
		}
		if column.AutoIncrement {
			row[i] = b.numberedRow(in, in.table, in.numbers, row[i], column)
		}
	}
}

// numberedRow is numbered for a new row, where MySQL takes 0 for NULL.
func (b *binder) numberedRow(at syntax.Node, table, numbers *catalog.Table, given plan.Expr, column *catalog.Column) plan.Expr {
	if mode, _ := b.Session.Variable("sql_mode", false); table.MySQL && !strings.Contains(mode.Value.Str, "NO_AUTO_VALUE_ON_ZERO") {
		given = resolve(at, "nullif", given, function.Integer(0))
	}
	return b.numbered(at, numbers, given, column)
}

// insertValues gives plain rows, unless some value is known only once the statement runs.
func (b *binder) insertValues(in *insertion, values *syntax.Values) plan.Node {
	rows := types.NewRows(len(values.Rows), len(in.columns))
	deferred := map[[2]int]plan.Expr{}
	for r, row := range rows {
		checkWidth(values, r, len(in.targets))
		for i, e := range values.Rows[r] {
			target := in.targets[i]
			if constant, ok := b.constant(e); ok {
				var err error
				row[target], err = function.Store(constant.Value, constant.Type, &in.columns[target])
				check(e, err)
				continue
			}
			bound := b.assignment(values, e, &in.columns[target], &scope{})
			if known, ok := bound.(*plan.Literal); ok {
				row[target] = known.Value
			} else {
				deferred[[2]int{r, target}] = bound
			}
		}
	}
	if len(deferred) == 0 {
		return &plan.Rows{Output: outputOf(in.columns), Rows: rows}
	}
	node := &plan.Values{Output: outputOf(in.columns), Rows: make([][]plan.Expr, len(rows))}
	for r, row := range rows {
		for i, value := range row {
			node.Rows[r] = append(node.Rows[r], &plan.Literal{Of: in.columns[i].Type, Value: value})
		}
	}
	for place, e := range deferred {
		node.Rows[place[0]][place[1]] = e
	}
	return node
}

// stored returns the write of a source that has every column of the table.
func (b *binder) stored(in *insertion, source plan.Node) *plan.Write {
	table := in.table
	if _, few := source.(*plan.Rows); table.Model == catalog.AggregateKey && !few {
		source = aggregated(in, source)
	}
	write := &plan.Write{Table: table, Source: source, Produces: true, Merge: b.merge(in, source.Columns()), Label: in.Label}
	if write.Merge != nil {
		return write
	}
	write.Source = projected(source, table, b.completed(in, table, plan.Exprs(source.Columns()), in.Table.Partitions))
	// Sorting a keyed load costs more than it gains, unless a sort key asks for it.
	if write.Partition, write.Order = orderOf(in, table, write.Source.Columns()); table.Keyed() && table.SortKey == nil {
		write.Order = nil
	}
	return write
}

// orderOf returns what a table's rows are best sorted by: their partition, and then the sort key or the key.
func orderOf(at syntax.Node, table *catalog.Table, columns []*plan.Column) (partition, order []plan.Expr) {
	if table.Partitioning != nil {
		partition = partitioned(at, table, rowFields(table, plan.Exprs(columns))).order()
	}
	for _, ordinal := range table.Order() {
		order = append(order, columns[ordinal])
	}
	return partition, order
}

// StoredOrder returns what a table's rows, in the given columns, are best sorted by.
func StoredOrder(table *catalog.Table, columns []*plan.Column) (keys []plan.Expr, err error) {
	defer recoverFailure(&err)
	return slices.Concat(orderOf(syntax.At(0), table, columns)), nil
}
