package plan

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/freshetdb/freshet/internal/types"
)

// maxExplainedBytes is where the text of an expression is cut short.
const maxExplainedBytes = 200

// Describe returns a plan as lines for people, each node above its inputs. A
// leaf from another package describes itself as a fmt.Stringer.
func Describe(root Node) []string {
	var lines []string
	depth := 0
	var visit func(Node) Node
	var subqueries func(Expr) Expr
	subqueries = func(e Expr) Expr { return MapExpr(e, visit, subqueries) }
	visit = func(node Node) Node {
		lines = append(lines, strings.Repeat("  ", depth)+describeNode(node))
		depth++
		MapNode(node, visit, subqueries)
		depth--
		return node
	}
	visit(root)
	return lines
}

var (
	joinNames = [...]string{
		InnerJoin: "join", LeftJoin: "left join", RightJoin: "right join", FullJoin: "full join",
		SemiJoin: "semi join", AntiJoin: "anti join",
	}
	setNames = [...]string{UnionAll: "union all", Union: "union", Intersect: "intersect", Except: "except"}
)

func describeNode(node Node) string {
	switch n := node.(type) {
	case *Scan:
		return fmt.Sprintf("scan %s.%s (%s)", n.Table.Database, n.Table.Name, describeAll(n.Output, (*Column).String))
	case *Past:
		if n.Since != nil {
			return fmt.Sprintf("%s, changes from %v to %v", describeNode(n.Scan), n.Since, n.At)
		}
		return fmt.Sprintf("%s as of %v", describeNode(n.Scan), n.At)
	case *Files:
		return fmt.Sprintf("files %s (%d matched)", n.Pattern, len(n.Paths))
	case *Rows:
		return fmt.Sprintf("%s (%d rows)", cmp.Or(n.Origin, "values"), len(n.Rows))
	case *Values:
		return fmt.Sprintf("values (%d rows)", len(n.Rows))
	case *Series:
		return fmt.Sprintf("series from %d to %d", n.First, n.Last)
	case *Shared:
		return "with " + n.Table.Name
	case *Window:
		return "window " + describeAll(n.Measures, WindowMeasure.String)
	case *Ordered:
		return "number rows"
	case *Unnest:
		return "unnest " + Text(n.Array)
	case *Filter:
		return "filter " + Text(n.Predicate)
	case *Project:
		return "project " + describeAll(n.Exprs, Text)
	case *Join:
		if n.On == nil {
			return "cross join"
		}
		return joinNames[n.Kind] + " on " + Text(n.On)
	case *Aggregate:
		return fmt.Sprintf("aggregate %s by (%s)", describeAll(n.Measures, Measure.String), describeAll(n.Groups, Text))
	case *Sort:
		return "sort " + describeAll(n.Keys, SortKey.String)
	case *Limit:
		return fmt.Sprintf("limit %d offset %d", n.Count, n.Offset)
	case *SetOperation:
		return setNames[n.Kind]
	}
	return fmt.Sprint(node)
}

func describeAll[T any](items []T, describe func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = describe(item)
	}
	return strings.Join(texts, ", ")
}

func (c *Column) String() string { return cmp.Or(c.Name, "expression") }

func (k SortKey) String() string {
	if k.Descending {
		return Text(k.Expr) + " desc"
	}
	return Text(k.Expr)
}

func (m Measure) String() string {
	switch {
	case m.Arg == nil && m.Primitive == Count:
		return "count(*)"
	case m.Distinct:
		return string(m.Primitive) + "(distinct " + Text(m.Arg) + ")"
	}
	return string(m.Primitive) + "(" + describeAll(m.Args(), Text) + ")"
}

// Text spells an expression for people.
func Text(e Expr) string {
	var text strings.Builder
	writeExpr(&text, e)
	if text.Len() > maxExplainedBytes {
		return strings.ToValidUTF8(text.String()[:maxExplainedBytes], "") + "..."
	}
	return text.String()
}

func writeExpr(text *strings.Builder, e Expr) {
	if text.Len() > maxExplainedBytes {
		return
	}
	switch e := e.(type) {
	case *Column:
		text.WriteString(e.String())
	case *Literal:
		if value := types.Text(e.Of, e.Value); e.Value.Valid && (e.Of.IsString() || e.Of.IsTemporal()) {
			text.WriteString(strconv.Quote(value))
		} else {
			text.WriteString(value)
		}
	case *Lambda:
		text.WriteString(e.Element.String() + " -> ")
		writeExpr(text, e.Body)
	case *Subquery:
		text.WriteString("subquery")
	case *Call:
		name := e.Function.Name
		open, separator, end := name+"(", ", ", ")"
		if name == "cast" || strings.HasPrefix(name, "assign") {
			open, end = "", ""
		} else if name == And || name == "or" || !unicode.IsLetter(rune(name[0])) {
			open, separator = "(", " "+name+" "
		}
		text.WriteString(open)
		for i, arg := range e.Args {
			if i > 0 {
				text.WriteString(separator)
			}
			writeExpr(text, arg)
		}
		text.WriteString(end)
	}
}
