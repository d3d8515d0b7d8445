package session

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/types"
)

const (
	taskInterval = time.Second / 4
	// tasksAtOnce is for each warehouse. A task without a schedule is dropped keptTaskTime after its run.
	tasksAtOnce  = 4
	keptTaskTime = 24 * time.Hour
	taskPurpose  = "a task"
)

// inherited are the variables that a task takes from the session which submits it.
var inherited = []string{"warehouse", "time_zone", "sql_mode", "resource_group", "dynamic_overwrite"}

// Submit implements bind.Session.
func (r *run) Submit(task *catalog.Task) error {
	if r.statement.Parameters > 0 {
		return fault.New(fault.Unsupported, "the statement of a task cannot have parameters")
	}
	settings := r.settings
	for _, name := range slices.Sorted(maps.Keys(task.Variables)) {
		if _, err := r.service.variable(&settings, name); err != nil {
			return err
		} else if err := r.assign(&settings, name, text(task.Variables[name])); err != nil {
			return err
		}
	}
	for _, name := range inherited {
		value := variables[name].get(r.service, &settings, name)
		task.Variables[name] = types.Text(value.Type, value.Value)
	}
	task.Text, task.Sealed = shown(r.statement.redacted, auditedBytes), r.service.Vault.Seal(r.statement.text, taskPurpose)
	task.Definer, task.Account, task.Roles, task.External, task.Database = r.user.Identity, r.user.ID, r.roles, r.external, r.database
	return nil
}

// runTasks starts those that are due, and cancels those that are dropped, until ctx ends.
func (s *Service) runTasks(ctx context.Context) {
	type started struct {
		*catalog.Task
		ctx  context.Context
		stop context.CancelFunc
	}
	var running []started
	var jobs sync.WaitGroup
	defer jobs.Wait()
	every(ctx, taskInterval, func() {
		// A run has ended before the catalog is read, and so its outcome is in that.
		running = slices.DeleteFunc(running, func(run started) bool { return run.ctx.Err() != nil })
		in, busy, active := s.Store.Catalog(), map[string]int{}, map[catalog.ID]bool{}
		for _, run := range running {
			if now := in.Tasks[run.Name]; now == nil || now.ID != run.ID {
				run.stop()
			}
			busy[run.Variables["warehouse"]]++
			active[run.ID] = true
		}
		for _, task := range in.TasksInOrder() {
			switch last, warehouse := task.Last(), task.Variables["warehouse"]; {
			case active[task.ID] || ctx.Err() != nil:
			case last.State == catalog.Running:
				s.endRun(last, fault.New(fault.Cancelled, "the server stopped during the run, which has written nothing"))
			case task.IsDue(time.Now()) && busy[warehouse] < tasksAtOnce:
				ctx, stop := context.WithCancel(ctx)
				running = append(running, started{task, ctx, stop})
				busy[warehouse]++
				jobs.Go(func() { defer stop(); s.runTask(ctx, task) })
			case task.Every == 0 && last.State != "" && time.Since(last.Finished) > keptTaskTime:
				_ = s.Store.Define(&catalog.Change{DropTask: task.Name}) // it is tried again
			}
		}
	})
}

func outcome(run catalog.TaskRun, failure error) *catalog.Change {
	if run.State, run.Finished = catalog.Succeeded, time.Now(); failure != nil {
		run.State, run.Code, run.Error = catalog.Failed, fault.From(failure).Class.Code(), shown(failure.Error(), shownBytes)
	}
	return &catalog.Change{PutRun: &run}
}

// endRun notes the outcome of a run, unless that has committed with its rows.
func (s *Service) endRun(run catalog.TaskRun, failure error) {
	if task := s.Store.Catalog().Tasks[run.Name]; task != nil && task.ID == run.Task && task.Last().State == catalog.Running {
		if err := s.Store.Define(outcome(run, failure)); err != nil && !fault.Is(err, fault.Cancelled) {
			s.Store.Logger.Warn("the outcome of a task was not saved", "task", run.Name, "cause", err)
		}
	}
}

func (s *Service) runTask(ctx context.Context, task *catalog.Task) {
	session := s.Open()
	defer session.Close()
	run := catalog.TaskRun{Name: task.Name, Task: task.ID, QueryID: new(session.entryOf(1)).ID(), State: catalog.Running, Started: time.Now()}
	if s.Store.Define(&catalog.Change{PutRun: &run}) != nil {
		return
	}
	statement, err := session.becomeTask(task)
	if err == nil {
		statement.alongside = func() *catalog.Change { return outcome(run, nil) }
		var result *Result
		if result, err = session.Execute(ctx, statement, nil); err == nil {
			result.Close()
		} else {
			err = statement.discreet(err)
		}
	}
	s.endRun(run, err)
}

// becomeTask makes a session like the one that has submitted a task, and returns the task's statement.
func (s *Session) becomeTask(task *catalog.Task) (*Statement, error) {
	definer := s.service.Accounts().Account(task.Definer)
	if definer == nil || definer.ID != task.Account {
		return nil, fault.New(fault.AccessDenied, "its creator %v was dropped", task.Definer)
	}
	source, err := s.service.Vault.Open(task.Sealed, taskPurpose)
	if err = cmp.Or(err, s.LogIn(definer, "task", nil)); err != nil {
		return nil, err
	}
	for name, value := range task.Variables {
		if set := variables[name].set; set != nil {
			_ = set(&s.settings, name, value) // Submit has checked it
		}
	}
	s.roles, s.external, s.database, s.settings.autocommit, s.settings.readOnly = task.Roles, task.External, task.Database, true, false
	statement, err := s.Parse(source)
	if err == nil {
		statement.tree = statement.tree.(*syntax.SubmitTask).Statement
	}
	return statement, err
}
