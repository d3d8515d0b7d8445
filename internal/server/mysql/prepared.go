package mysql

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/session"
	"github.com/freshetdb/freshet/internal/types"
)

// maxStatements bounds one connection's prepared statements.
const maxStatements = 16382

var errMalformed = mysql.NewError(mysql.ER_MALFORMED_PACKET, "Malformed communication packet")

// prepared is a statement that a client will run by its number.
type prepared struct {
	*session.Statement
	bytes int
	// types has two bytes for each parameter. A client sends them only when they change.
	types []byte
	// long holds the parameters that came ahead in pieces. overflowed is set if some piece was dropped.
	long       map[int][]byte
	overflowed bool
	parameters []types.Constant
}

func (c *connection) canHold(bytes int) bool {
	return c.heldBytes+bytes <= 2*c.service.MaxStatementBytes
}

func (c *connection) prepare(ctx context.Context, text string) error {
	if len(c.statements) >= maxStatements || !c.canHold(len(text)) {
		return mysql.NewError(mysql.ER_MAX_PREPARED_STMT_COUNT_REACHED, "this connection has too many prepared statements; close some")
	}
	statement, err := c.session.Parse(text)
	if err != nil {
		return err
	}
	columns, err := c.session.Describe(ctx, statement)
	if err != nil {
		return err
	}
	if statement.Parameters > math.MaxUint16 || len(columns) > math.MaxUint16 {
		return mysql.NewError(mysql.ER_PS_MANY_PARAM, "Prepared statement contains too many placeholders or columns")
	}
	c.lastStatement++
	c.statements[c.lastStatement] = &prepared{Statement: statement, bytes: len(text), parameters: make([]types.Constant, statement.Parameters)}
	c.heldBytes += len(text)

	out := binary.LittleEndian.AppendUint32(c.start(mysql.OK_HEADER), c.lastStatement)
	out = binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(out, uint16(len(columns))), uint16(statement.Parameters))
	c.send(append(out, 0, 0, 0))
	if statement.Parameters > 0 {
		c.writeColumns(slices.Repeat([]session.Column{{Name: "?", Type: types.Of(types.Varchar)}}, statement.Parameters))
	}
	if len(columns) > 0 {
		c.writeColumns(columns)
	}
	return nil
}

func (c *connection) statement(r *reader) (*prepared, error) {
	id := r.uint32()
	if c.statements[id] == nil {
		return nil, mysql.NewError(mysql.ER_UNKNOWN_STMT_HANDLER, fmt.Sprintf("Unknown prepared statement handler (%d)", id))
	}
	return c.statements[id], nil
}

func (c *connection) closeStatement(id uint32) {
	if p := c.statements[id]; p != nil {
		c.dropParameters(p)
		c.heldBytes -= p.bytes
		delete(c.statements, id)
	}
}

func (c *connection) resetStatement(r *reader) error {
	p, err := c.statement(r)
	if err == nil {
		c.dropParameters(p)
	}
	return err
}

func (c *connection) dropParameters(p *prepared) {
	for _, value := range p.long {
		c.heldBytes -= len(value)
	}
	p.long, p.overflowed = nil, false
	clear(p.parameters)
}

// takeLongData has no answer, so its errors wait for the execution.
func (c *connection) takeLongData(r *reader) {
	p, err := c.statement(r)
	if err != nil {
		return
	}
	index := int(r.number(2))
	if !c.canHold(len(r.data)) {
		p.overflowed = true
		return
	}
	if p.long == nil {
		p.long = map[int][]byte{}
	}
	p.long[index] = append(p.long[index], r.data...)
	c.heldBytes += len(r.data)
}

func (c *connection) execute(ctx context.Context, r *reader) error {
	p, err := c.statement(r)
	if err != nil {
		return err
	}
	defer c.dropParameters(p)
	r.take(1 + 4) // a cursor, which a server may decline, and a count that is always 1
	if err := p.readParameters(r); err != nil {
		return err
	}
	result, err := c.session.Execute(ctx, p.Statement, p.parameters)
	if err != nil {
		return err
	}
	return c.writeResult(result, appendBinaryRow)
}

func (p *prepared) readParameters(r *reader) error {
	if p.overflowed {
		return fault.New(fault.Limit, "the parameters are longer than max_allowed_packet")
	}
	if p.Parameters == 0 {
		return nil
	}
	nulls := r.take((p.Parameters + 7) / 8)
	if r.number(1) == 1 {
		p.types = append(p.types[:0], r.take(2*p.Parameters)...)
	}
	if r.short || len(p.types) == 0 {
		return errMalformed
	}
	for i := range p.parameters {
		var err error
		if long, ok := p.long[i]; ok {
			p.parameters[i] = types.TextConstant(string(long))
		} else if nulls[i/8]&(1<<(i%8)) == 0 {
			p.parameters[i], err = readParameter(r, p.types[2*i], p.types[2*i+1]&mysql.PARAM_UNSIGNED != 0)
		}
		if r.short {
			return errMalformed
		}
		if err != nil {
			return fault.New(fault.BadValue, "parameter %d: %v", i+1, err)
		}
	}
	return nil
}

func readParameter(r *reader, code byte, unsigned bool) (types.Constant, error) {
	switch code {
	case mysql.MYSQL_TYPE_NULL:
		return types.Constant{}, nil
	case mysql.MYSQL_TYPE_TINY:
		return readInteger(r, 1, unsigned), nil
	case mysql.MYSQL_TYPE_SHORT, mysql.MYSQL_TYPE_YEAR:
		return readInteger(r, 2, unsigned), nil
	case mysql.MYSQL_TYPE_LONG, mysql.MYSQL_TYPE_INT24:
		return readInteger(r, 4, unsigned), nil
	case mysql.MYSQL_TYPE_LONGLONG:
		return readInteger(r, 8, unsigned), nil
	case mysql.MYSQL_TYPE_FLOAT:
		return finite(float64(math.Float32frombits(r.uint32())), types.Float)
	case mysql.MYSQL_TYPE_DOUBLE:
		return finite(math.Float64frombits(r.number(8)), types.Double)
	case mysql.MYSQL_TYPE_DATE:
		return readTime(r, types.Date)
	case mysql.MYSQL_TYPE_DATETIME, mysql.MYSQL_TYPE_TIMESTAMP:
		return readTime(r, types.Datetime)
	case mysql.MYSQL_TYPE_DECIMAL, mysql.MYSQL_TYPE_NEWDECIMAL:
		return types.ParseNumber(string(r.counted()))
	case mysql.MYSQL_TYPE_TIME:
		return types.Constant{}, fault.New(fault.Unsupported, "the type TIME is not supported")
	}
	return types.TextConstant(string(r.counted())), nil
}

func readInteger(r *reader, size int, unsigned bool) types.Constant {
	n, spare := r.number(size), 64-8*size
	if unsigned {
		return types.IntegerConstant(types.Int128{Lo: n})
	}
	return types.IntegerConstant(types.Int128Of(int64(n<<spare) >> spare))
}

func finite(f float64, kind types.Kind) (types.Constant, error) {
	t := types.Of(kind)
	value, err := types.Convert(types.NewFloat(f), t, t)
	return types.Constant{Type: t, Value: value}, err
}

func readTime(r *reader, kind types.Kind) (types.Constant, error) {
	// Fields that the client left off are zero.
	fields := &reader{data: r.counted()}
	return parsed(fmt.Sprintf("%04d-%02d-%02d %02d:%02d:%02d.%06d",
		fields.number(2), fields.number(1), fields.number(1), fields.number(1), fields.number(1), fields.number(1), fields.number(4)), kind)
}

func parsed(text string, kind types.Kind) (types.Constant, error) {
	value, err := types.Convert(types.NewString(text), types.Of(types.Varchar), types.Of(kind))
	if err != nil {
		return types.Constant{}, fault.New(fault.BadValue, "%.60q is not a valid %s", text, kind)
	}
	return types.Constant{Type: types.Of(kind), Value: value}, nil
}
