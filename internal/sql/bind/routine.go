package bind

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/format"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
)

// batchHints say how large or how frequent a job's batches are. Here each takes what has come since the last.
var batchHints = strings.Fields("desired_concurrent_number max_batch_interval task_consume_second task_timeout_second log_rejected_record_num partial_update_mode")

// JobLoad returns the load of each of a job's batches. It may reject so many rows of each window of rows before it pauses.
func JobLoad(job *catalog.Job) (load *syntax.Load, errors, window int64, err error) {
	const windowBatches = 10
	load, window = syntax.NewLoad(syntax.Name{Parts: []string{job.Database, job.Table}}), 200_000
	load.Tolerance = 1
	for name, value := range job.Properties {
		known, err := load.Option(name, value)
		switch {
		case name == "max_error_number":
			errors, err = strconv.ParseInt(value, 10, 64)
			err = format.BadOption(name, value, err)
		case name == "max_batch_rows":
			window, err = strconv.ParseInt(value, 10, 32)
			err = format.BadOption(name, value, err)
		case !known && !slices.Contains(batchHints, name), load.Format.Kind == format.Parquet:
			err = fault.New(fault.Unsupported, "the property %.40q = %.40q is not supported in a routine load", name, value)
		}
		if err != nil {
			return nil, 0, 0, err
		}
	}
	return load, errors, window * windowBatches, nil
}

func lowered(properties []syntax.Property, onto map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, onto)
	for _, property := range properties {
		all[strings.ToLower(property.Key)] = property.Value
	}
	return all
}

func (b *binder) routine(s *syntax.Routine) *plan.Define {
	name := b.qualified(s.Name)
	b.needDatabase(s, name.Database)
	if s.Verb == "CREATE" {
		checkName(s, name.Name, maxDatabaseName)
		if len(s.Table.Parts) == 1 {
			s = new(*s)
			s.Table.Parts = []string{name.Database, s.Table.Parts[0]}
		}
		table := b.table(s.Table, auth.Insert)
		if table.Database != name.Database {
			fail(s.Table, fault.Invalid, "a routine load must be in the database of its table")
		}
		return b.putJob(s, (&catalog.Job{Database: name.Database, Name: name.Name, Table: table.Name, Created: time.Now()}).Next(catalog.Running, ""))
	}
	old := b.Catalog.Job(name.Database, name.Name)
	if old == nil || !MayManage(b.Access, old) {
		fail(s, fault.AccessDenied, "there is no routine load %s.%s into a table on which you have INSERT", name.Database, name.Name)
	}
	switch {
	case old.State == catalog.Stopped:
		fail(s, fault.Invalid, "the routine load %s was stopped for good", old.Name)
	case s.Verb == "ALTER" && old.State != catalog.Paused:
		fail(s, fault.Invalid, "PAUSE the routine load %s before you alter it", old.Name)
	case s.Verb == "ALTER":
		return b.putJob(s, old.Next(old.State, old.Reason))
	}
	state := map[string]string{"PAUSE": catalog.Paused, "RESUME": catalog.Running, "STOP": catalog.Stopped}[s.Verb]
	next := old.Next(state, map[bool]string{true: s.Verb + " by " + b.Access.Rights.Name}[state != catalog.Running])
	if state == catalog.Stopped {
		next.Sealed = nil
	}
	return (&plan.Define{}).Then(catalog.Change{PutJob: next})
}

// MayManage reports whether a user may see and steer a job.
func MayManage(access catalog.Access, job *catalog.Job) bool {
	return access.Allows(auth.Insert, auth.Object{Kind: auth.Table, Database: job.Database, Name: job.Table})
}

func (b *binder) putJob(s *syntax.Routine, job *catalog.Job) *plan.Define {
	b.need(s, auth.URL, auth.TheSystem)
	job.Definer, job.Properties = b.Access.Rights.Identity, lowered(s.Properties, job.Properties)
	for _, property := range s.Properties {
		if slices.Contains(batchHints, strings.ToLower(property.Key)) {
			b.warnInert("the property " + property.Key)
		}
	}
	load, _, _, err := JobLoad(job)
	if err == nil {
		err = try(func() {
			bound := b.load(load).(*plan.Load)
			_, err := bound.Write(&plan.Rows{Output: outputOf(bound.Table.Columns)}, false)
			check(s, err)
		})
	}
	if err != nil {
		fail(s, fault.From(err).Class, "%s", fault.From(err).Message)
	}
	define := b.lenient(s, catalog.Change{PutJob: job}, false)
	check(s, b.Session.Prepare(job, lowered(s.Source, nil)))
	return define
}
