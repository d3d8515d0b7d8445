package session

import (
	"encoding/binary"

	"github.com/freshetdb/freshet/internal/types"
)

func layoutOf(columns []Column) *types.Layout {
	layout := &types.Layout{}
	for i, column := range columns {
		layout.Columns, layout.Slots = append(layout.Columns, column.Type), append(layout.Slots, types.Slot{Type: column.Type, Ordinal: i})
	}
	return layout
}

// mirroredRows come packed, each after its length.
type mirroredRows struct {
	run    *run
	layout *types.Layout
	rows   []types.Row
	ended  bool
}

func (m *mirroredRows) Next() ([]types.Row, error) {
	if m.ended {
		return nil, nil
	}
	var last answer
	ended, body, err := m.run.mirror.line.Receive(&last)
	if m.ended = ended || err != nil; err != nil {
		m.run.mirror.drop()
		return nil, errTransactionLost
	} else if last.Failure != nil {
		return nil, last.Failure
	}
	count := 0
	for text := string(body); len(text) > 0; count++ {
		if count == len(m.rows) {
			m.rows = append(m.rows, make(types.Row, len(m.layout.Columns)))
		}
		end := 4 + int(binary.LittleEndian.Uint32([]byte(text[:4])))
		m.layout.Unpack(types.Packed(text[4:end]), m.rows[count])
		text = text[end:]
	}
	return m.rows[:count], nil
}

func (m *mirroredRows) Close() {
	if !m.ended {
		m.run.cancel(nil)
	}
	// If the line has broken, the next statement finds that out.
	for err := error(nil); !m.ended && err == nil; {
		m.ended, _, err = m.run.mirror.line.Receive(&answer{})
	}
}
