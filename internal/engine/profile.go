package engine

import (
	"context"
	"encoding/json"

	"github.com/freshetdb/freshet/internal/types"
)

// Profile is what running a query took.
type Profile struct {
	Operators []Operator `json:"operator"`
	System    struct {
		PeakBytes    int64 `json:"peak_buffer_memory"`
		SpilledBytes int64 `json:"peak_temp_dir_size"`
	} `json:"system"`
}

// Operator is one step of a query, in DuckDB's terms.
type Operator struct {
	Type    string  `json:"type"`
	Rows    int64   `json:"intermediate_rows"`
	Seconds float64 `json:"timing"`
	// A scan reads some of a table's blocks.
	BlocksRead int64 `json:"row_groups_scanned"`
	Blocks     int64 `json:"total_row_groups_to_scan"`
	Details    struct {
		Table    string `json:"Table"`
		Function string `json:"Function"`
		JoinType string `json:"Join Type"`
	} `json:"extra_info"`
	Inputs []Operator `json:"children"`
}

// Profile runs a query, and drops its rows.
func (e *Engine) Profile(ctx context.Context, sql string) (profile Profile, err error) {
	text := types.Of(types.Varchar)
	err = e.Each(ctx, "EXPLAIN (ANALYZE, FORMAT json) "+sql, []types.Type{text, text}, func(row types.Row) error {
		return json.Unmarshal([]byte(row[1].Str), &profile)
	})
	return profile, err
}
