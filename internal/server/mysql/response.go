package mysql

import (
	"encoding/binary"
	"errors"
	"math"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/session"
	"github.com/freshetdb/freshet/internal/types"
)

const (
	textCollation   = 45 // utf8mb4
	binaryCollation = 63
	headerBytes     = 4
	nullMark        = 0xfb
	// floatingDecimals says that a column has no fixed number of decimals.
	floatingDecimals = 31
)

// start begins a packet.
func (c *connection) start(first ...byte) []byte {
	return append(append(c.out[:0], make([]byte, headerBytes)...), first...)
}

func (c *connection) send(packet []byte) {
	if c.out = packet; c.broken == nil {
		c.broken = c.wire.WritePacket(packet)
	}
}

func (c *connection) status() (flags uint16) {
	if c.session.Autocommit() {
		flags |= mysql.SERVER_STATUS_AUTOCOMMIT
	}
	if c.session.InTransaction() {
		flags |= mysql.SERVER_STATUS_IN_TRANS
	}
	return flags
}

func (c *connection) writeOK(affected int64) {
	out := append(mysql.AppendLengthEncodedInteger(c.start(mysql.OK_HEADER), uint64(affected)), 0)
	c.send(append(binary.LittleEndian.AppendUint16(out, c.status()), 0, 0))
}

func (c *connection) writeEOF() {
	c.send(binary.LittleEndian.AppendUint16(c.start(mysql.EOF_HEADER, 0, 0), c.status()))
}

var codes = map[fault.Class]uint16{
	fault.Internal:           mysql.ER_UNKNOWN_ERROR,
	fault.Syntax:             mysql.ER_PARSE_ERROR,
	fault.Unsupported:        mysql.ER_NOT_SUPPORTED_YET,
	fault.Invalid:            mysql.ER_PARSE_ERROR,
	fault.Limit:              mysql.ER_PARSE_ERROR,
	fault.AccessDenied:       mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR,
	fault.NoDatabaseSelected: mysql.ER_NO_DB_ERROR,
	fault.UnknownDatabase:    mysql.ER_BAD_DB_ERROR,
	fault.UnknownTable:       mysql.ER_NO_SUCH_TABLE,
	fault.UnknownColumn:      mysql.ER_BAD_FIELD_ERROR,
	fault.UnknownFunction:    mysql.ER_SP_DOES_NOT_EXIST,
	fault.UnknownVariable:    mysql.ER_UNKNOWN_SYSTEM_VARIABLE,
	fault.UnknownFile:        mysql.ER_FILE_NOT_FOUND,
	fault.AmbiguousColumn:    mysql.ER_NON_UNIQ_ERROR,
	fault.DuplicateColumn:    mysql.ER_DUP_FIELDNAME,
	fault.DatabaseExists:     mysql.ER_DB_CREATE_EXISTS,
	fault.TableExists:        mysql.ER_TABLE_EXISTS_ERROR,
	fault.NotGrouped:         mysql.ER_WRONG_FIELD_WITH_GROUP,
	fault.ColumnCount:        mysql.ER_WRONG_VALUE_COUNT_ON_ROW,
	fault.SubqueryRows:       mysql.ER_SUBQUERY_NO_1_ROW,
	fault.NullValue:          mysql.ER_BAD_NULL_ERROR,
	fault.BadValue:           mysql.ER_TRUNCATED_WRONG_VALUE_FOR_FIELD,
	fault.TooLong:            mysql.ER_DATA_TOO_LONG,
	fault.OutOfRange:         mysql.ER_WARN_DATA_OUT_OF_RANGE,
	fault.Conflict:           mysql.ER_LOCK_DEADLOCK,
	fault.Cancelled:          mysql.ER_QUERY_INTERRUPTED,
	fault.OutOfMemory:        mysql.ER_OUT_OF_RESOURCES,
	fault.Unavailable:        mysql.ER_ERROR_DURING_COMMIT,
	fault.Corrupt:            mysql.ER_NOT_KEYFILE,
}

func (c *connection) writeError(err error) {
	if protocol, ok := errors.AsType[*mysql.MyError](err); ok {
		c.writeCode(protocol.Code, protocol.Message)
		return
	}
	failure := fault.From(err)
	if failure.Class == fault.Internal || failure.Class == fault.Corrupt {
		c.logger.Error("a statement failed", "connection", c.session.ID(), "cause", err)
	}
	c.writeCode(codes[failure.Class], failure.Error())
}

func (c *connection) writeCode(code uint16, message string) {
	out := binary.LittleEndian.AppendUint16(c.start(mysql.ERR_HEADER), code)
	c.send(append(out, "#"+mysql.NewError(code, message).State+message...))
}

// wireTypes gives each kind's type in the protocol, its width as text, and its size as a binary integer.
var wireTypes = [...]struct {
	code  byte
	width uint32
	size  int
}{
	types.Null:     {mysql.MYSQL_TYPE_NULL, 0, 0},
	types.Boolean:  {mysql.MYSQL_TYPE_TINY, 1, 1},
	types.TinyInt:  {mysql.MYSQL_TYPE_TINY, 4, 1},
	types.SmallInt: {mysql.MYSQL_TYPE_SHORT, 6, 2},
	types.Int:      {mysql.MYSQL_TYPE_LONG, 11, 4},
	types.BigInt:   {mysql.MYSQL_TYPE_LONGLONG, 20, 8},
	types.LargeInt: {mysql.MYSQL_TYPE_STRING, 40, 0},
	types.Float:    {mysql.MYSQL_TYPE_FLOAT, 12, 0},
	types.Double:   {mysql.MYSQL_TYPE_DOUBLE, 22, 0},
	types.Decimal:  {mysql.MYSQL_TYPE_NEWDECIMAL, 0, 0},
	types.Char:     {mysql.MYSQL_TYPE_STRING, types.MaxCharBytes, 0},
	types.Varchar:  {mysql.MYSQL_TYPE_VAR_STRING, types.StringBytes, 0},
	types.Date:     {mysql.MYSQL_TYPE_DATE, 10, 0},
	types.Datetime: {mysql.MYSQL_TYPE_DATETIME, 26, 0},
}

func appendCounted[T string | []byte](dst []byte, field T) []byte {
	return append(mysql.AppendLengthEncodedInteger(dst, uint64(len(field))), field...)
}

func (c *connection) writeColumns(columns []session.Column) {
	for _, column := range columns {
		t, wire := column.Type, wireTypes[column.Type.Kind]
		collation, decimals := byte(binaryCollation), t.Scale
		switch {
		case t.IsString() || t.Kind == types.LargeInt:
			if collation = textCollation; t.Length > 0 {
				wire.width = uint32(t.Length)
			}
			wire.width *= 4 // clients divide by the most bytes in a character
		case t.IsFloat():
			decimals = floatingDecimals
		case t.Kind == types.Datetime:
			decimals = 6 // drivers cut a binary value's fraction to this
		case t.Kind == types.Decimal:
			wire.width = uint32(t.Precision + 1 + min(t.Scale, 1))
		}
		out := append(appendCounted(c.start(), "def"), 0, 0, 0) // no database or table
		out = append(appendCounted(appendCounted(out, column.Name), column.Name), 0x0c, collation, 0)
		c.send(append(binary.LittleEndian.AppendUint32(out, wire.width), wire.code, 0, 0, decimals, 0, 0))
	}
	c.writeEOF()
}

type rowFormat func(dst []byte, columns []session.Column, row types.Row) []byte

// writeResult streams a result and closes it. An error that it returns takes the place of the next row.
func (c *connection) writeResult(result *session.Result, appendRow rowFormat) error {
	defer result.Close()
	if result.Columns == nil {
		c.writeOK(result.Affected)
		return nil
	}
	rows, err := result.Next()
	if err != nil {
		return err
	}
	c.send(mysql.AppendLengthEncodedInteger(c.start(), uint64(len(result.Columns))))
	c.writeColumns(result.Columns)
	stalled := time.AfterFunc(stallTimeout, func() { _ = c.wire.Conn.Close() })
	defer stalled.Stop()
	for len(rows) > 0 && c.broken == nil {
		for _, row := range rows {
			c.send(appendRow(c.start(), result.Columns, row))
		}
		stalled.Stop()
		if rows, err = result.Next(); err != nil {
			return err
		}
		stalled.Reset(stallTimeout)
	}
	c.writeEOF()
	return nil
}

func appendTextRow(dst []byte, columns []session.Column, row types.Row) []byte {
	for i, value := range row {
		if value.Valid {
			dst = appendText(dst, columns[i].Type, value)
		} else {
			dst = append(dst, nullMark)
		}
	}
	return dst
}

func appendText(dst []byte, t types.Type, value types.Value) []byte {
	if t.IsString() {
		return appendCounted(dst, value.Str)
	}
	// The text of any other type is short enough for a length of one byte.
	at := len(dst)
	dst = types.AppendText(append(dst, 0), t, value)
	dst[at] = byte(len(dst) - at - 1)
	return dst
}

func appendBinaryRow(dst []byte, columns []session.Column, row types.Row) []byte {
	const skippedBits = 2
	nulls := len(dst) + 1
	dst = append(dst, make([]byte, 1+(len(row)+skippedBits+7)/8)...)
	for i, value := range row {
		switch t := columns[i].Type; {
		case !value.Valid:
			dst[nulls+(i+skippedBits)/8] |= 1 << ((i + skippedBits) % 8)
		case wireTypes[t.Kind].size > 0:
			dst = binary.LittleEndian.AppendUint64(dst, value.Num.Lo)[:len(dst)+wireTypes[t.Kind].size]
		case t.Kind == types.Float:
			dst = binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(value.Float())))
		case t.Kind == types.Double:
			dst = binary.LittleEndian.AppendUint64(dst, value.Num.Lo)
		case t.IsTemporal():
			dst = appendBinaryTime(dst, t, value.Time(t))
		default:
			dst = appendText(dst, t, value)
		}
	}
	return dst
}

func appendBinaryTime(dst []byte, t types.Type, instant time.Time) []byte {
	at := len(dst)
	year, month, day := instant.Date()
	dst = append(binary.LittleEndian.AppendUint16(append(dst, 0), uint16(year)), byte(month), byte(day))
	if t.Kind == types.Datetime {
		hour, minute, second := instant.Clock()
		if dst = append(dst, byte(hour), byte(minute), byte(second)); instant.Nanosecond() != 0 {
			dst = binary.LittleEndian.AppendUint32(dst, uint32(instant.Nanosecond()/1000))
		}
	}
	dst[at] = byte(len(dst) - at - 1)
	return dst
}
