package load

import (
	"encoding/json"
	"fmt"
	"maps"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/store/commitlog"
)

// Progress is how far a routine load has come. It commits with each batch.
type Progress struct {
	// Epoch is that of the job's offsets which Offsets have gone on from. Times has that of each partition's last message, in milliseconds.
	Epoch   int             `json:"epoch"`
	Offsets map[int32]int64 `json:"offsets"`
	Times   map[int32]int64 `json:"times"`
	Totals  Totals          `json:"totals"`
}

// Totals count what a job has read, under the names that SHOW gives them.
type Totals struct {
	Rows       int64 `json:"totalRows"`
	Loaded     int64 `json:"loadedRows"`
	Rejected   int64 `json:"errorRows"`
	Unselected int64 `json:"unselectedRows"`
	Bytes      int64 `json:"receivedBytes"`
	Batches    int64 `json:"committedTaskNum"`
}

// With returns the totals after one more batch.
func (t Totals) With(r *Report) Totals {
	return Totals{t.Rows + r.Total, t.Loaded + r.Loaded(), t.Rejected + r.Rejected, t.Unselected + r.Unselected, t.Bytes + r.Bytes, t.Batches + 1}
}

func progressKey(job *catalog.Job) string { return fmt.Sprint("k", job.ID) }

// Mark returns what makes the progress a job's.
func (p *Progress) Mark(job *catalog.Job) commitlog.Mark {
	value, _ := json.Marshal(p) // numbers cannot fail
	return commitlog.Mark{Key: progressKey(job), Value: string(value)}
}

// Progress returns a job's.
func (l *Ledger) Progress(job *catalog.Job) (Progress, error) {
	p := Progress{Times: map[int32]int64{}}
	value, err := l.Store.Marked(progressKey(job))
	if value != "" {
		err = json.Unmarshal([]byte(value), &p)
	}
	if p.Epoch != job.Epoch {
		p.Epoch, p.Offsets = job.Epoch, maps.Clone(job.Offsets)
	}
	return p, err
}

// Watch is what is known of a job only while the server runs.
type Watch struct {
	// Ends has the end of each partition. Trouble is why the last try failed, and Rejections are the latest.
	Ends       map[int32]int64
	Trouble    string
	Rejections []Rejection
}
