package catalog

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/fault"
)

// The states of a task's run, beside Running.
const (
	Succeeded = "SUCCESS"
	Failed    = "FAILED"
)

// A task keeps its last keptRuns. There are at most maxTasks.
const keptRuns, maxTasks = 20, 10_000

// Task is a statement that runs in the background, once or on a schedule.
type Task struct {
	ID   ID     `json:"id"`
	Name string `json:"name"`
	// Sealed is the whole SUBMIT TASK, and Text the same without its secrets.
	Text   string `json:"text"`
	Sealed []byte `json:"sealed"`
	// It runs as the session that submitted it: as its Definer, of that Account number, with some Roles, in a database and with some Variables.
	Definer   auth.Identity     `json:"definer"`
	Account   uint64            `json:"account"`
	Roles     *auth.Selection   `json:"roles,omitempty"`
	External  string            `json:"external,omitempty"`
	Database  string            `json:"database,omitempty"`
	Variables map[string]string `json:"variables"`

	// It is first due at Start, and then after Every, unless that is 0.
	Created time.Time     `json:"created"`
	Start   time.Time     `json:"start"`
	Every   time.Duration `json:"every,omitzero"`
	Runs    []TaskRun     `json:"runs,omitempty"`
}

// TaskRun is one of a task's. Its success commits with what it has written.
type TaskRun struct {
	Name     string    `json:"name"`
	Task     ID        `json:"task"`
	QueryID  string    `json:"queryId"`
	State    string    `json:"state"`
	Started  time.Time `json:"started"`
	Finished time.Time `json:"finished,omitzero"`
	Code     uint16    `json:"code,omitempty"`
	Error    string    `json:"error,omitempty"`
}

// Last returns the latest run; the zero one if there is none.
func (t *Task) Last() TaskRun {
	if len(t.Runs) == 0 {
		return TaskRun{}
	}
	return t.Runs[len(t.Runs)-1]
}

// IsDue reports whether a run should have started since the last one did. Any number of missed ones make one.
func (t *Task) IsDue(now time.Time) bool {
	due := t.Start
	if t.Every > 0 {
		due = due.Add(now.Sub(due).Truncate(t.Every))
	}
	return !now.Before(t.Start) && t.Last().Started.Before(due)
}

// TasksInOrder lists them, oldest first.
func (c *Catalog) TasksInOrder() []*Task {
	return slices.SortedFunc(maps.Values(c.Tasks), func(a, b *Task) int { return cmp.Compare(a.ID, b.ID) })
}

func (c *Catalog) createTask(task Task, id ID) error {
	if c.Tasks[task.Name] != nil {
		return fault.New(fault.Invalid, "the task '%s' already exists", task.Name)
	} else if len(c.Tasks) >= maxTasks {
		return fault.New(fault.Limit, "there are %d tasks already; DROP some", maxTasks)
	}
	task.ID = id
	c.Tasks = with(c.Tasks, task.Name, &task)
	return nil
}

// putRun takes a new run, or the next state of the last.
func (c *Catalog) putRun(run TaskRun) error {
	old := c.Tasks[run.Name]
	if old == nil || old.ID != run.Task {
		return fault.New(fault.Cancelled, "the task '%s' was dropped", run.Name)
	}
	task, earlier := *old, old.Runs
	if old.Last().QueryID == run.QueryID {
		earlier = earlier[:len(earlier)-1]
	}
	task.Runs = append(slices.Clone(earlier[max(len(earlier)+1-keptRuns, 0):]), run)
	c.Tasks = with(c.Tasks, run.Name, &task)
	return nil
}
