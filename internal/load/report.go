package load

import "github.com/freshetdb/freshet/internal/fault"

const (
	keptRejections = 100
	shownRunes     = 300
)

// Report counts a load's records.
type Report struct {
	Bytes, Total, Rejected, Unselected int64
	// Rejections has the first of those that were rejected.
	Rejections []Rejection
}

// Rejection is a record that could not become a row.
type Rejection struct {
	Place, Cause, Text string
	number             int64
}

func (r Rejection) String() string { return r.Place + ": " + r.Cause }

// Loaded counts the records that became rows.
func (r *Report) Loaded() int64 { return r.Total - r.Rejected - r.Unselected }

func (r *Report) add(other *Report) {
	r.Bytes, r.Total, r.Rejected, r.Unselected = r.Bytes+other.Bytes, r.Total+other.Total, r.Rejected+other.Rejected, r.Unselected+other.Unselected
	r.Rejections = append(r.Rejections, other.Rejections[:min(len(other.Rejections), keptRejections-len(r.Rejections))]...)
}

func (r *Report) check(tolerance float64) error {
	if float64(r.Rejected) <= tolerance*float64(r.Total-r.Unselected) {
		return nil
	}
	if r.Rejected == 1 {
		return fault.New(fault.RejectedRow, "a row was rejected at %v", r.Rejections[0])
	}
	return fault.New(fault.RejectedRow, "%d of %d rows were rejected, the first at %v", r.Rejected, r.Total, r.Rejections[0])
}
