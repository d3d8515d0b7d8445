package warm

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"

	"github.com/freshetdb/freshet/internal/cache"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/mount"
)

// So many jobs may run at once, and so many are remembered.
const maxRunning, maxJobs = 16, 256

// Action is what a job does.
type Action string

// The actions.
const (
	Load  Action = "load"
	Free  Action = "free"
	Pin   Action = "pin"
	Unpin Action = "unpin"
)

// Job is an action on a selection. It does not outlive the server.
type Job struct {
	// Account is the id of who has started it.
	Account uint64
	// Done is closed at its end.
	Done   chan struct{}
	Cancel context.CancelFunc
	visit  cache.Visit

	mutex    sync.Mutex
	progress Progress
	err      error
}

// Progress is how far a job is. Its status is that of the selection as the job has found it, and then as it has left it.
type Progress struct {
	ID     string `json:"id"`
	Action Action `json:"action"`
	Target string `json:"target"`
	// State is RUNNING, FINISHED, FAILED or CANCELLED.
	State string `json:"state"`
	Status
	Message string `json:"message,omitempty"`
}

// Progress also returns why the job has failed, if it has.
func (j *Job) Progress() (Progress, error) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	progress := j.progress
	if progress.State == running {
		progress.CachedBytes = min(progress.CachedBytes+j.visit.Fetched.Load(), progress.TotalBytes)
	}
	return progress, j.err
}

const running = "RUNNING"

func (j *Job) isRunning() bool {
	progress, _ := j.Progress()
	return progress.State == running
}

type jobs struct {
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mutex sync.Mutex
	all   []*Job
}

// Start starts a job.
func (s *Selection) Start(action Action, account uint64) (*Job, error) {
	js := &s.keeper.jobs
	js.mutex.Lock()
	defer js.mutex.Unlock()
	if len(slices.DeleteFunc(slices.Clone(js.all), func(j *Job) bool { return !j.isRunning() })) >= maxRunning {
		return nil, fault.New(fault.Busy, "%d jobs of the cache are running; wait for one of them", maxRunning)
	}
	if len(js.all) == maxJobs {
		oldest := slices.IndexFunc(js.all, func(j *Job) bool { return !j.isRunning() })
		js.all = slices.Delete(js.all, oldest, oldest+1)
	}
	ctx, cancel := context.WithCancel(js.ctx)
	j := &Job{Account: account, Done: make(chan struct{}), Cancel: cancel, progress: Progress{ID: rand.Text(), Action: action, Target: s.String(), State: running}}
	js.all, j.visit.Ahead = append(js.all, j), true
	js.running.Go(func() {
		defer close(j.Done)
		defer cancel()
		files, err := s.run(ctx, action, j)
		j.end(s.keeper.StatusOf(files...), err)
		signal(s.keeper.retag)
	})
	return j, nil
}

func (s *Selection) run(ctx context.Context, action Action, j *Job) (files []mount.File, err error) {
	defer fault.Recover(&err)
	// What is pinned may have gone since.
	if action == Unpin {
		return nil, s.unpin(ctx)
	} else if action == Free && s.table.Name == "" {
		return nil, s.free(ctx, nil)
	}
	if files, err = s.files(ctx); err != nil {
		return nil, err
	}
	found := s.keeper.StatusOf(files...)
	j.mutex.Lock()
	j.progress.Status = found
	j.mutex.Unlock()
	switch action {
	case Load:
		return files, s.load(ctx, &j.visit, files)
	case Pin:
		return files, s.pin(ctx, files)
	default:
		return files, s.free(ctx, files)
	}
}

func (j *Job) end(status Status, err error) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	switch j.progress.Status, j.progress.State, j.err = status, "FINISHED", err; {
	case fault.Is(err, fault.Cancelled):
		j.progress.State = "CANCELLED"
	case err != nil:
		j.progress.State, j.progress.Message = "FAILED", err.Error()
	}
}

// Job finds one; nil if there is none.
func (k *Keeper) Job(id string) *Job {
	k.jobs.mutex.Lock()
	defer k.jobs.mutex.Unlock()
	for _, j := range k.jobs.all {
		if progress, _ := j.Progress(); progress.ID == id {
			return j
		}
	}
	return nil
}
