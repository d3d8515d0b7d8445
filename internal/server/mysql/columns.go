package mysql

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/session"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/types"
)

const (
	// textCollation is utf8, as StarRocks says. Clients read it as all of UTF-8.
	textCollation      = 33
	textCharacterBytes = 3
	binaryCollation    = 63
	// floatingDecimals says that a column has no fixed number of decimals.
	floatingDecimals = 31
)

// wireTypes gives each kind's type in the protocol, its width as text, and its size as a binary integer.
var wireTypes = [...]struct {
	code  byte
	width uint32
	size  int
}{
	types.Null:       {mysql.MYSQL_TYPE_NULL, 0, 0},
	types.Boolean:    {mysql.MYSQL_TYPE_TINY, 1, 1},
	types.TinyInt:    {mysql.MYSQL_TYPE_TINY, 4, 1},
	types.SmallInt:   {mysql.MYSQL_TYPE_SHORT, 6, 2},
	types.Int:        {mysql.MYSQL_TYPE_LONG, 11, 4},
	types.BigInt:     {mysql.MYSQL_TYPE_LONGLONG, 20, 8},
	types.LargeInt:   {mysql.MYSQL_TYPE_STRING, 40, 0},
	types.Float:      {mysql.MYSQL_TYPE_FLOAT, 12, 0},
	types.Double:     {mysql.MYSQL_TYPE_DOUBLE, 22, 0},
	types.Decimal:    {mysql.MYSQL_TYPE_NEWDECIMAL, 0, 0},
	types.Char:       {mysql.MYSQL_TYPE_STRING, types.MaxCharBytes, 0},
	types.Varchar:    {mysql.MYSQL_TYPE_VAR_STRING, types.StringBytes, 0},
	types.Date:       {mysql.MYSQL_TYPE_DATE, 10, 0},
	types.Datetime:   {mysql.MYSQL_TYPE_DATETIME, 26, 0},
	types.Varbinary:  {mysql.MYSQL_TYPE_VAR_STRING, types.MaxVarcharBytes, 0},
	types.JSON:       {mysql.MYSQL_TYPE_VAR_STRING, types.MaxVarcharBytes, 0},
	types.Bitmap:     {mysql.MYSQL_TYPE_VAR_STRING, types.MaxVarcharBytes, 0},
	types.HLL:        {mysql.MYSQL_TYPE_VAR_STRING, types.MaxVarcharBytes, 0},
	types.Percentile: {mysql.MYSQL_TYPE_VAR_STRING, types.MaxVarcharBytes, 0},
	types.Array:      {mysql.MYSQL_TYPE_VAR_STRING, types.MaxVarcharBytes, 0},
	types.Map:        {mysql.MYSQL_TYPE_VAR_STRING, types.MaxVarcharBytes, 0},
	types.Struct:     {mysql.MYSQL_TYPE_VAR_STRING, types.MaxVarcharBytes, 0},
}

func appendCounted[T string | []byte](dst []byte, field T) []byte {
	return append(mysql.AppendLengthEncodedInteger(dst, uint64(len(field))), field...)
}

func (c *connection) writeColumns(columns []session.Column) {
	for i := range columns {
		c.send(appendColumn(c.start(), &columns[i]))
	}
	c.writeEOF()
}

// listFields answers COM_FIELD_LIST, whose columns end in a default that may be left out.
func (c *connection) listFields(ctx context.Context, table string) error {
	statement, err := session.Parse("SELECT * FROM " + syntax.QuoteName(table))
	if err != nil {
		return err
	}
	columns, err := c.session.Describe(ctx, statement)
	if err != nil {
		return err
	}
	for i := range columns {
		c.send(append(appendColumn(c.start(), &columns[i]), nullMark))
	}
	c.writeEOF()
	return nil
}

func appendColumn(out []byte, column *session.Column) []byte {
	t, wire := column.Type, wireTypes[column.Type.Kind]
	collation, decimals, flags := byte(binaryCollation), t.Scale, uint16(0)
	if t.Length > 0 {
		wire.width = uint32(t.Length)
	}
	switch {
	case t.Kind == types.Varbinary || t.IsSketch():
		flags = mysql.BINARY_FLAG
	case t.HasBytes() || t.Kind == types.LargeInt:
		collation, wire.width = textCollation, wire.width*textCharacterBytes // clients divide by that
	case t.IsFloat():
		decimals = floatingDecimals
	case t.Kind == types.Datetime:
		decimals = 6 // drivers cut a binary value's fraction to this
	case t.Kind == types.Decimal:
		wire.width = uint32(t.AsDeclared().Precision + 1 + min(t.Scale, 1))
	}
	database, table, name := "", "", column.Name
	if stored := column.Origin.Table; stored != nil {
		database, table, name = stored.Database, stored.Name, stored.Columns[column.Origin.Ordinal].Name
		flags |= flagsOf(stored, column.Origin.Ordinal)
	}
	for _, field := range [...]string{"def", database, column.Origin.Alias, table, column.Name, name} {
		out = appendCounted(out, field)
	}
	out = append(binary.LittleEndian.AppendUint32(append(out, 0x0c, collation, 0), wire.width), wire.code)
	return append(binary.LittleEndian.AppendUint16(out, flags), decimals, 0, 0)
}

func flagsOf(table *catalog.Table, ordinal int) (flags uint16) {
	column := &table.Columns[ordinal]
	if column.NotNull && !column.Type.IsSketch() {
		flags |= mysql.NOT_NULL_FLAG
	}
	if column.AutoIncrement {
		flags |= mysql.AUTO_INCREMENT_FLAG
	}
	if table.Keyed() && slices.Contains(table.Key, ordinal) {
		flags |= mysql.PRI_KEY_FLAG
	}
	return flags
}
