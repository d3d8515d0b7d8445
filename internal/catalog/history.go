package catalog

import (
	"math"
	"slices"
	"strconv"
	"time"
)

// Moment is a point in a store's history: a commit, and its time in microseconds since 1970.
type Moment struct {
	Commit uint64 `json:"commit"`
	Time   int64  `json:"time"`
}

// AtCommit returns the moment of a commit, whatever its time.
func AtCommit(commit uint64) Moment { return Moment{commit, math.MaxInt64} }

// AtTime returns the moment of the last commit up to a time.
func AtTime(t time.Time) Moment { return Moment{math.MaxUint64, t.UnixMicro()} }

// Timed reports whether the moment was named by its time alone.
func (m Moment) Timed() bool { return m.Commit == math.MaxUint64 }

// Before reports whether m does not yet have the commit of another moment.
func (m Moment) Before(other Moment) bool { return m.Commit < other.Commit || m.Time < other.Time }

func (m Moment) String() string {
	if m.Timed() {
		return time.UnixMicro(m.Time).UTC().Format("2006-01-02 15:04:05.999999 UTC")
	}
	return "version " + strconv.FormatUint(m.Commit, 10)
}

// HistoryRetention is the property that says how long a table's past can be read.
const HistoryRetention = "history_retention"

// History returns the table's HistoryRetention.
func (t *Table) History() (time.Duration, error) {
	period, err := t.Period(HistoryRetention, "1 HOUR")
	return period.After(time.Time{}).Sub(time.Time{}), err
}

// CanRead reports whether the columns that the table shares with one that it replaced are stored alike.
func (t *Table) CanRead(previous *Table) bool {
	return !slices.ContainsFunc(t.Columns, func(column Column) bool {
		at := previous.OrdinalOf(column.ID)
		if at < 0 {
			return column.NotNull && column.Missing == nil || column.Generated != ""
		}
		old := previous.Columns[at]
		return old.Type.Kind != column.Type.Kind || old.Type.Physical() != column.Type.Physical() || column.NotNull && !old.NotNull
	})
}
