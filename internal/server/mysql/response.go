package mysql

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/session"
	"github.com/freshetdb/freshet/internal/types"
)

const (
	headerBytes = 4
	nullMark    = 0xfb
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
	if c.moreResults {
		flags |= mysql.SERVER_MORE_RESULTS_EXISTS
	}
	return flags
}

func (c *connection) writeOK(result *session.Result) {
	out := mysql.AppendLengthEncodedInteger(c.start(mysql.OK_HEADER), uint64(result.Affected))
	out = binary.LittleEndian.AppendUint16(mysql.AppendLengthEncodedInteger(out, uint64(result.Number)), c.status())
	out = binary.LittleEndian.AppendUint16(out, uint16(c.session.Warnings()))
	if load := result.Load; load != nil {
		commit, status := strconv.FormatUint(load.Commit, 10), "VISIBLE"
		if c.session.InTransaction() {
			status = "PREPARE"
		}
		out = appendCounted(out, "{'label':'"+cmp.Or(load.Label, "insert_"+commit)+"', 'status':'"+status+"', 'txnId':'"+commit+"'}")
	}
	c.send(out)
}

func (c *connection) writeEOF() {
	c.send(binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(c.start(mysql.EOF_HEADER), uint16(c.session.Warnings())), c.status()))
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
	if failure.Class == fault.RejectedRow {
		c.writeFailure(failure.Class.Code(), mysql.DEFAULT_MYSQL_STATE, failure.Error())
	} else {
		c.writeCode(failure.Class.Code(), failure.Error())
	}
}

func (c *connection) writeCode(code uint16, message string) {
	c.writeFailure(code, mysql.NewError(code, message).State, message)
}

func (c *connection) writeFailure(code uint16, state, message string) {
	out := binary.LittleEndian.AppendUint16(c.start(mysql.ERR_HEADER), code)
	c.send(append(out, "#"+state+strings.ToValidUTF8(message, "?")...))
}

type rowFormat func(dst []byte, columns []session.Column, row types.Row) []byte

// writeResult streams a result and closes it. An error that it returns takes the place of the next row.
func (c *connection) writeResult(result *session.Result, appendRow rowFormat) error {
	defer result.Close()
	if result.Columns == nil {
		c.writeOK(result)
		return nil
	}
	rows, err := result.Next()
	if err != nil {
		return err
	}
	c.send(mysql.AppendLengthEncodedInteger(c.start(), uint64(len(result.Columns))))
	c.writeColumns(result.Columns)
	stalled := time.AfterFunc(stallTimeout, func() { _ = c.socket.Close() })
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
	if t.HasBytes() {
		return appendCounted(dst, types.Text(t, value))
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
