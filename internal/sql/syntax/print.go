package syntax

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/types"
)

// QuoteName spells a name so that it is read back as it is.
func QuoteName(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

var (
	escapeText   = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`, "\x00", `\0`)
	displayWidth = map[types.Kind]int{types.TinyInt: 4, types.SmallInt: 6, types.Int: 11, types.BigInt: 20}
)

func quoteWith(quote, text string) string {
	return quote + strings.ReplaceAll(escapeText.Replace(text), quote, quote+quote) + quote
}

// QuoteText spells a string so that it is read back as it is.
func QuoteText(text string) string { return quoteWith("'", text) }

func inParentheses(names []string) string { return "(" + QuoteNames(names) + ")" }

// QuoteNames spells a list of names.
func QuoteNames(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = QuoteName(name)
	}
	return strings.Join(quoted, ", ")
}

// ColumnType spells a column's type as it was declared.
func ColumnType(column *catalog.Column) string {
	t, suffix := column.Type, ""
	if column.Unsigned {
		if suffix = " unsigned"; t.IsInteger() {
			t.Kind--
		}
	}
	return t.String() + suffix
}

// PrintTable spells the CREATE TABLE that makes a table, in the style in which it was declared.
// nextNumber is the next of its AUTO_INCREMENT.
func PrintTable(table *catalog.Table, nextNumber int64) string {
	var elements []string
	for i := range table.Columns {
		elements = append(elements, printColumn(&table.Columns[i]))
	}
	key, engine, index := inParentheses(table.Names(table.Key)), "OLAP", "INDEX "
	inlineKey := table.MySQL && table.Model == catalog.PrimaryKey
	if table.MySQL {
		engine, index = "InnoDB", "KEY "
	}
	if inlineKey {
		elements = append(elements, "PRIMARY KEY "+key)
	}
	for _, i := range table.Indexes {
		elements = append(elements, index+QuoteName(i.Name)+" "+inParentheses(i.Columns)+clause(" USING ", i.Using)+comment(" ", i.Comment))
	}
	text := fmt.Sprintf("CREATE TABLE %s (\n  %s\n) ENGINE=%s", QuoteName(table.Name), strings.Join(elements, ",\n  "), engine)
	if nextNumber > 1 && slices.ContainsFunc(table.Columns, func(column catalog.Column) bool { return column.AutoIncrement }) {
		text += fmt.Sprint(" AUTO_INCREMENT=", nextNumber)
	}
	if table.Model == catalog.PrimaryKey && !inlineKey {
		// SQLAlchemy finds the key only in this layout.
		text += "\n  PRIMARY KEY " + key
	} else if len(table.Key) > 0 && !inlineKey {
		text += "\n" + string(table.Model) + key
	}
	if table.MySQL && table.Comment != "" {
		text += " COMMENT=" + QuoteText(table.Comment)
	} else {
		text += comment("\n", table.Comment)
	}
	text += printPartitioning(table.Partitioning) + printDistribution(table.Distribution)
	if len(table.SortKey) > 0 {
		text += "\nORDER BY" + inParentheses(table.SortKey)
	}
	return text + printProperties(table.Properties)
}

// clause is a text after its keyword, or nothing for no text.
func clause(keyword, text string) string {
	if text == "" {
		return ""
	}
	return keyword + text
}

func comment(space, text string) string {
	if text == "" {
		return ""
	}
	return space + "COMMENT " + QuoteText(text)
}

func printColumn(column *catalog.Column) string {
	text := QuoteName(column.Name) + " " + ColumnType(column)
	// SQLAlchemy cannot reflect a table that gives a width to a type it does not know.
	if column.Type.IsInteger() && !column.Unsigned && column.Type.Kind != types.LargeInt {
		text += fmt.Sprintf("(%d)", displayWidth[column.Type.Kind])
	}
	text += clause(" ", column.Aggregation)
	if column.NotNull {
		text += " NOT"
	}
	if text += " NULL"; column.Default != nil {
		text += " DEFAULT " + QuoteText(*column.Default)
	}
	if text += clause(" DEFAULT ", column.DefaultExpression) + clause(" ON UPDATE ", column.OnUpdate); column.AutoIncrement {
		text += " AUTO_INCREMENT"
	}
	return text + clause(" AS ", column.Generated) + comment(" ", column.Comment)
}

func printPartitioning(p *catalog.Partitioning) string {
	if p == nil {
		return ""
	}
	expressions := strings.Join(p.Expressions, ", ")
	if p.Kind == "" && strings.HasSuffix(expressions, ")") && !strings.HasPrefix(expressions, "(") {
		return "\nPARTITION BY " + expressions
	}
	text := "\nPARTITION BY " + p.Kind + "(" + expressions + ")"
	if p.Kind == "" {
		return text
	}
	partitions := make([]string, len(p.Partitions))
	for i, partition := range p.Partitions {
		partitions[i] = "PARTITION " + QuoteName(partition.Name) + " VALUES " + PartitionValues(partition)
	}
	return text + "\n(" + strings.Join(partitions, ",\n") + ")"
}

// PartitionValues spells what follows VALUES in a partition's definition.
func PartitionValues(partition catalog.Partition) string {
	if partition.Values == nil && partition.Lower.Texts == nil {
		return "LESS THAN " + printTuple(partition.Upper, "MAXVALUE")
	}
	if partition.Values == nil {
		return "[" + printTuple(partition.Lower, "MAXVALUE") + ", " + printTuple(partition.Upper, "MAXVALUE") + ")"
	}
	tuples := make([]string, len(partition.Values))
	for i, tuple := range partition.Values {
		if tuples[i] = printTuple(tuple, "NULL"); len(tuple.Texts) == 1 {
			tuples[i] = tuples[i][1 : len(tuples[i])-1]
		}
	}
	return "IN (" + strings.Join(tuples, ", ") + ")"
}

func printTuple(tuple catalog.Tuple, absent string) string {
	values := make([]string, len(tuple.Texts))
	for i, text := range tuple.Texts {
		if values[i] = absent; text != nil {
			values[i] = quoteWith(`"`, *text)
		}
	}
	return "(" + strings.Join(values, ", ") + ")"
}

func printDistribution(d *catalog.Distribution) string {
	if d == nil {
		return ""
	}
	text := "\nDISTRIBUTED BY RANDOM"
	if len(d.Columns) > 0 {
		text = "\nDISTRIBUTED BY HASH" + inParentheses(d.Columns)
	}
	if d.Buckets > 0 {
		text += fmt.Sprint(" BUCKETS ", d.Buckets)
	}
	return text
}

func printProperties(properties map[string]string) string {
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(properties)) {
		lines = append(lines, quoteWith(`"`, key)+" = "+quoteWith(`"`, properties[key]))
	}
	if lines == nil {
		return ""
	}
	return "\nPROPERTIES (\n" + strings.Join(lines, ",\n") + "\n)"
}

// PrintView spells the statement that makes a view. kind is VIEW or MATERIALIZED VIEW.
func PrintView(kind string, view *catalog.View, clauses string) string {
	text := "CREATE " + kind + " " + QuoteName(view.Name)
	if view.ColumnNames != nil {
		text += " " + inParentheses(view.ColumnNames)
	}
	if view.Invoker {
		clauses += " SECURITY INVOKER"
	}
	return text + comment(" ", view.Comment) + clauses + " AS " + view.Query
}
