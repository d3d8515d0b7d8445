package bind

import (
	"cmp"
	"crypto/rand"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/types"
)

func (b *binder) warehouse(s *syntax.Warehouse) *plan.Define {
	checkName(s, s.Name, maxDatabaseName)
	define, object := &plan.Define{}, auth.Object{Kind: auth.Warehouse, Name: s.Name}
	old, unknown := b.Catalog.Warehouse(s.Name)
	if s.Verb == "CREATE" {
		if b.need(s, auth.CreateWarehouse, auth.TheSystem); old != nil {
			b.excused(s, fault.New(fault.Invalid, "the warehouse '%s' already exists", s.Name), s.Lenient, fault.Invalid)
			return define
		}
		for _, property := range s.Properties {
			b.warnInert("the property " + property.Key)
		}
		return define.Then(catalog.Change{PutWarehouse: &catalog.Warehouse{Name: s.Name, Comment: s.Comment, Version: 1}})
	}
	switch b.need(s, map[bool]auth.Privileges{true: auth.Drop, false: auth.Alter}[s.Verb == "DROP"], object); {
	case b.excused(s, unknown, s.Lenient, fault.Invalid):
		return define
	case s.Verb == "DROP" && s.Name == catalog.DefaultWarehouse:
		fail(s, fault.Invalid, "%s cannot be dropped", s.Name)
	case s.Verb == "DROP":
		return define.Then(catalog.Change{DropWarehouse: s.Name})
	}
	return define.Then(catalog.Change{PutWarehouse: &catalog.Warehouse{Name: s.Name, Comment: old.Comment, Suspended: s.Verb == "SUSPEND", Version: old.Version + 1}})
}

// submitTask binds the task's statement too, so that one which cannot run is refused at once.
func (b *binder) submitTask(s *syntax.SubmitTask) *plan.Define {
	task := &catalog.Task{Name: cmp.Or(s.Name, "task-"+strings.ToLower(rand.Text())), Created: time.Now(), Variables: map[string]string{}}
	checkName(s, task.Name, maxDatabaseName)
	b.statement(s.Statement)
	task.Start, task.Every = b.timetable(s.Schedule)
	if s.Start == nil {
		task.Start = task.Created.Add(task.Every)
	}
	for _, property := range s.Properties {
		task.Variables[strings.TrimPrefix(strings.ToLower(property.Key), "session.")] = property.Value
	}
	check(s, b.Session.Submit(task))
	define := b.lenient(s, catalog.Change{CreateTask: task}, false)
	define.Answer = TextResult([]string{"TaskName", "Status"}, []types.Row{{types.NewString(task.Name), types.NewString("SUBMITTED")}})
	return define
}

func (b *binder) dropTask(s *syntax.DropTask) *plan.Define {
	if task := b.Catalog.Tasks[s.Name]; task == nil || !b.Access.Rights.Oversees(task.Account) {
		b.excused(s, fault.New(fault.Invalid, "the task '%s' does not exist", s.Name), s.Lenient, fault.Invalid)
		return &plan.Define{}
	}
	return (&plan.Define{}).Then(catalog.Change{DropTask: s.Name})
}
