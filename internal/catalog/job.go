package catalog

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/fault"
)

// The states of a job. The last is final.
const (
	Running = "RUNNING"
	Paused  = "PAUSED"
	Stopped = "STOPPED"
)

// Job is a routine load from a Kafka topic. How far it has come is a mark, which commits with its rows.
type Job struct {
	ID       ID     `json:"id"`
	Database string `json:"database"`
	Name     string `json:"name"`
	Table    string `json:"table"`
	// It loads with the rights of its Definer, who created or last altered it.
	Definer auth.Identity `json:"definer"`
	// Properties say how to load, and Source from where. Sealed has the properties of that which are secret.
	Properties map[string]string `json:"properties,omitempty"`
	Source     map[string]string `json:"source"`
	Sealed     []byte            `json:"sealed,omitempty"`
	// Offsets are where it is to go on in each partition, unless its progress is of this Epoch.
	Offsets map[int32]int64 `json:"offsets"`
	Epoch   int             `json:"epoch"`

	State   string    `json:"state"`
	Reason  string    `json:"reason,omitempty"`
	Created time.Time `json:"created"`
	Changed time.Time `json:"changed"`
	// Version counts its changes.
	Version int `json:"version"`
}

// Job finds a job; nil if there is none.
func (c *Catalog) Job(database, name string) *Job {
	return cmp.Or(c.Databases[database], &Database{}).Jobs[name]
}

// Jobs lists every job, oldest first.
func (c *Catalog) Jobs() (list []*Job) {
	for _, database := range c.Databases {
		list = slices.AppendSeq(list, maps.Values(database.Jobs))
	}
	slices.SortFunc(list, func(a, b *Job) int { return cmp.Compare(a.ID, b.ID) })
	return list
}

// Next returns the job's next version, in a state.
func (j *Job) Next(state, reason string) *Job {
	next := *j
	next.State, next.Reason, next.Changed, next.Version = state, reason, time.Now(), j.Version+1
	return &next
}

// putJob takes a new job, in the place of none or of a stopped one, or the next version of one.
func (c *Catalog) putJob(job Job, id ID) error {
	found, err := c.Database(job.Database)
	if err != nil {
		return err
	}
	switch old := found.Jobs[job.Name]; {
	case job.ID == 0 && old != nil && old.State != Stopped:
		return fault.New(fault.Invalid, "the routine load %s already exists", job.Name)
	case job.ID != 0 && (old == nil || old.ID != job.ID || old.Version+1 != job.Version):
		return fault.New(fault.Conflict, "the routine load %s was changed meanwhile", job.Name)
	}
	database := *found
	job.ID = cmp.Or(job.ID, id)
	database.Jobs = with(database.Jobs, job.Name, &job)
	c.Databases = with(c.Databases, job.Database, &database)
	return nil
}
