package httpapi

import (
	"encoding/hex"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/freshetdb/freshet/internal/session"
	"github.com/freshetdb/freshet/internal/types"
)

// jsonEncoder gives decimals and LARGEINTs as strings, which no JSON reader rounds.
type jsonEncoder struct {
	columns []session.Column
	started bool
}

func (*jsonEncoder) contentType() string { return "application/json" }

func appendJSON(dst []byte, value any) []byte {
	encoded, _ := json.Marshal(value) // strings, and lists and structs of them, cannot fail
	return append(dst, encoded...)
}

func (e *jsonEncoder) begin(dst []byte, columns []session.Column) []byte {
	e.columns = columns
	names, kinds := make([]string, len(columns)), make([]string, len(columns))
	for i, column := range columns {
		names[i], kinds[i] = column.Name, column.Type.String()
	}
	dst = appendJSON(append(dst, `{"columns":`...), names)
	return append(appendJSON(append(dst, `,"types":`...), kinds), `,"rows":[`...)
}

func (e *jsonEncoder) row(dst []byte, row types.Row) []byte {
	if e.started {
		dst = append(dst, ',')
	}
	dst, e.started = append(dst, '['), true
	for i, value := range row {
		if i > 0 {
			dst = append(dst, ',')
		}
		switch t := e.columns[i].Type; {
		case !value.Valid:
			dst = append(dst, "null"...)
		case t.Kind == types.Varbinary || t.IsSketch():
			dst = appendJSON(dst, hex.EncodeToString([]byte(value.Str)))
		case t.HasBytes():
			dst = appendJSON(dst, types.Text(t, value))
		case t.IsTemporal() || t.Kind == types.Decimal || t.Kind == types.LargeInt:
			dst = append(types.AppendText(append(dst, '"'), t, value), '"')
		default:
			dst = types.AppendText(dst, t, value)
		}
	}
	return append(dst, ']')
}

func (e *jsonEncoder) end(dst []byte, affected int64, failure *problem) ([]byte, bool) {
	if dst = append(dst, ']'); failure != nil {
		dst = appendJSON(append(dst, `,"error":`...), failure)
	} else if e.columns == nil {
		dst = strconv.AppendInt(append(dst, `,"affected":`...), affected, 10)
	}
	return append(dst, "}\n"...), true
}

// csvEncoder quotes every string and leaves NULL empty, which keeps the two
// apart. The standard library's writer cannot.
type csvEncoder struct{ columns []session.Column }

func (*csvEncoder) contentType() string { return "text/csv; charset=utf-8" }

func appendCell(dst []byte, text string) []byte {
	dst = append(dst, '"')
	// A spreadsheet would run this as a formula.
	if text != "" && strings.IndexByte("=+-@\t\r", text[0]) >= 0 {
		dst = append(dst, '\'')
	}
	return append(append(dst, strings.ReplaceAll(text, `"`, `""`)...), '"')
}

func (e *csvEncoder) begin(dst []byte, columns []session.Column) []byte {
	e.columns = columns
	for _, column := range columns {
		dst = append(appendCell(dst, column.Name), ',')
	}
	return endLine(dst)
}

func (e *csvEncoder) row(dst []byte, row types.Row) []byte {
	for i, value := range row {
		if t := e.columns[i].Type; t.Kind == types.Varbinary || t.IsSketch() {
			dst = hex.AppendEncode(dst, []byte(value.Str))
		} else if value.Valid && t.HasBytes() {
			dst = appendCell(dst, types.Text(t, value))
		} else if value.Valid {
			dst = types.AppendText(dst, t, value)
		}
		dst = append(dst, ',')
	}
	return endLine(dst)
}

// endLine turns the last comma, if there is one, into a line break.
func endLine(dst []byte) []byte {
	if len(dst) > 0 {
		dst[len(dst)-1] = '\n'
	}
	return dst
}

func (*csvEncoder) end(dst []byte, _ int64, failure *problem) ([]byte, bool) {
	return dst, failure == nil
}
