package session

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/format"
	"github.com/freshetdb/freshet/internal/kafka"
	"github.com/freshetdb/freshet/internal/load"
	"github.com/freshetdb/freshet/internal/sql/bind"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/store/commitlog"
	"github.com/freshetdb/freshet/internal/wait"
)

const (
	routineInterval = time.Second / 2
	// A job's batches are at least batchSpacing apart, so that a trickle does not take a sync for each message. After a failure it waits for jobRetry.
	batchSpacing = 20 * time.Millisecond
	jobRetry     = time.Second
)

// routines runs one goroutine for each job that is running, and never two for one job.
type routines struct {
	mutex sync.Mutex
	// ctx is nil while no job may run.
	ctx     context.Context
	running map[catalog.ID]*routine
	// watches has a load.Watch for each job that has run.
	watches sync.Map
}

// routine is one version of a job while it runs.
type routine struct {
	*catalog.Job
	service *Service
	stop    context.CancelFunc
	done    chan struct{}
	watch   load.Watch
}

func (s *Service) runRoutines(ctx context.Context) {
	allow := func(ctx context.Context) {
		s.routines.mutex.Lock()
		defer s.routines.mutex.Unlock()
		s.routines.ctx = ctx
	}
	allow(ctx)
	every(ctx, routineInterval, s.followJobs)
	allow(nil)
	s.followJobs()
}

// followJobs makes the goroutines those of the latest catalog. When it returns, no other commits anything more.
func (s *Service) followJobs() {
	all := &s.routines
	all.mutex.Lock()
	defer all.mutex.Unlock()
	next := map[catalog.ID]*routine{}
	for _, job := range s.Store.Catalog().Jobs() {
		if old := all.running[job.ID]; old != nil && old.Job == job && all.ctx != nil {
			next[job.ID] = old
		} else if job.State == catalog.Running && all.ctx != nil {
			next[job.ID] = &routine{Job: job, service: s}
		}
	}
	for id, old := range all.running {
		if next[id] != old {
			old.stop()
			<-old.done
		}
	}
	for _, r := range next {
		if r.done == nil {
			var ctx context.Context
			ctx, r.stop = context.WithCancel(all.ctx)
			r.done = make(chan struct{})
			go r.run(ctx)
		}
	}
	all.running = next
}

func (s *Service) watchOf(job *catalog.Job) load.Watch {
	watch, _ := s.routines.watches.Load(job.ID)
	known, _ := watch.(load.Watch)
	return known
}

// run starts again from the job's progress after a failure that may pass, and pauses the job after any other.
func (r *routine) run(ctx context.Context) {
	defer close(r.done)
	for ctx.Err() == nil {
		err := r.consume(ctx)
		if ctx.Err() != nil {
			return
		}
		passing := []fault.Class{fault.Remote, fault.DiskFull, fault.OutOfMemory, fault.Busy, fault.Timeout, fault.Cancelled, fault.Unavailable, fault.Deposed}
		if r.watch.Trouble = fault.From(err).Message; !slices.Contains(passing, fault.From(err).Class) {
			if r.service.Store.Define(&catalog.Change{PutJob: r.Next(catalog.Paused, r.watch.Trouble)}) == nil {
				r.watch.Trouble = ""
				r.stop()
			}
		}
		r.service.routines.watches.Store(r.ID, r.watch)
		wait.For(ctx, jobRetry)
	}
}

// logIn makes a session that of the job's definer.
func (r *routine) logIn(s *Session) error {
	definer := r.service.Accounts().Account(r.Definer)
	if definer == nil {
		return fault.New(fault.AccessDenied, "its definer %v was dropped; ALTER the job to take it over", r.Definer)
	}
	s.roles, s.settings.readOnly = &auth.Selection{}, false
	return s.LogIn(definer, "routine load", nil)
}

func (r *routine) consume(ctx context.Context) (err error) {
	defer fault.Recover(&err)
	s := r.service.Open()
	defer s.Close()
	statement, allowed, window, loadErr := bind.JobLoad(r.Job)
	source, sourceErr := r.service.sourceOf(r.Job)
	progress, progressErr := r.service.Loads.Progress(r.Job)
	if err := cmp.Or(r.logIn(s), loadErr, sourceErr, progressErr); err != nil {
		return err
	}
	consumer, err := source.Consume(progress.Offsets, int32(max(r.service.Store.Limits.RecordBytes/heldShare/4, 64<<10)))
	if err != nil {
		return err
	}
	defer consumer.Close()
	for windowStart := progress.Totals; ; {
		if err := s.authorize(); err != nil || !s.rights.Allows(auth.URL, auth.TheSystem) {
			return cmp.Or(err, auth.Denied(auth.URL, auth.TheSystem))
		}
		messages, err := consumer.Poll(ctx)
		start := time.Now()
		if err == nil && !maps.Equal(consumer.Next, progress.Offsets) {
			progress.Offsets = maps.Clone(consumer.Next)
			err = r.loadBatch(ctx, s, statement, messages, &progress)
		}
		if err != nil {
			return err
		}
		r.watch.Ends, r.watch.Trouble = maps.Clone(consumer.Ends), ""
		r.service.routines.watches.Store(r.ID, r.watch)
		if rejected := progress.Totals.Rejected - windowStart.Rejected; rejected > allowed {
			return fault.New(fault.RejectedRow, "%d rows were rejected, which is more than max_error_number; the others are loaded. One was at %v", rejected, r.watch.Rejections[0])
		}
		if progress.Totals.Rows-windowStart.Rows >= window {
			windowStart = progress.Totals
		}
		if len(messages) < fullBatch {
			wait.For(ctx, batchSpacing-time.Since(start))
		}
	}
}

// fullBatch is how many messages are worth a sync of their own.
const fullBatch = 2000

func (r *routine) loadBatch(ctx context.Context, s *Session, statement *syntax.Load, messages []*kafka.Message, progress *load.Progress) error {
	input := &Input{MarksFor: func(report *load.Report) []commitlog.Mark {
		next := *progress
		next.Totals = next.Totals.With(report)
		return []commitlog.Mark{next.Mark(r.Job)}
	}}
	for _, message := range messages {
		input.Source.Bytes += int64(len(message.Value))
		progress.Times[message.Partition] = message.Timestamp.UnixMilli()
	}
	input.Source.Blocks = func(yield func(format.Block, error) bool) {
		for i := 0; i < len(messages) && yield(statement.Format.Whole(string(messages[i].Value), messages[i]), nil); {
			i++
		}
	}
	err := s.Load(ctx, "ROUTINE LOAD "+r.Database+"."+r.Name, statement, input)
	if progress.Totals = progress.Totals.With(&input.Report); input.Report.Rejected > 0 {
		r.watch.Rejections = input.Report.Rejections
	}
	return err
}
