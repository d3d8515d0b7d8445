// Package bind resolves a parsed statement's names and types, and makes it a plan.
package bind

import (
	"slices"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/types"
)

// Session is what a statement can learn from outside the catalog.
type Session interface {
	// Variable returns a system variable.
	Variable(name string, global bool) (types.Constant, error)
	// Function returns the value of a function such as database(), if it is one.
	Function(name string) (types.Constant, bool)
	// Zone returns the session's time zone.
	Zone() *time.Location
	// Files finds the files of FILES() and all their columns, or lists them as rows. A column
	// whose type Freshet lacks has the Null type.
	Files(set *plan.FileSet) (plan.Node, error)
	// Prepare completes a job that is created or altered, given its Kafka properties so far and the new ones.
	Prepare(job *catalog.Job, source map[string]string) error
	// Submit completes a task, whose Variables are its properties so far.
	Submit(task *catalog.Task) error
	// Connect completes a storage volume, a catalog or a mount that is created or altered, given its new properties.
	Connect(kind auth.Kind, connection *catalog.Connection, given map[string]string) error
	// External finds a table of an external catalog, in a version or else as it is now.
	External(external string, name catalog.Name, version *plan.Version) (*plan.ExternalTable, error)
	// Placed is true for the key of each of a table's cold partitions.
	Placed(table *catalog.Table) map[string]bool
	// System returns a table of information_schema, named in lower case, or one that only SHOW reads, named
	// in upper case; nil if there is none. It has only what an access may see.
	System(name string, about About, access catalog.Access) (*plan.Query, error)
	// NewKey returns an access key and its secret.
	NewKey() (auth.AccessKey, string)
	// Number gives a table's next AUTO_INCREMENT number in place of NULL, and notes any other value.
	Number(table *catalog.Table, given types.Value) (types.Value, error)
	// NextNumber returns the number that it would give now.
	NextNumber(table *catalog.Table) int64
	// Maintainable returns why a materialized view cannot be a cube; nil if it can.
	Maintainable(view *catalog.View, in *catalog.Catalog) error
	// Lock makes a row count as changed by the transaction.
	Lock(table *catalog.Table, row int64) error
	// Sleep waits, unless the statement is cancelled.
	Sleep(duration time.Duration) error
	// Warn keeps a warning for SHOW WARNINGS.
	Warn(warning error)
}

// Environment is what a statement is bound against.
type Environment struct {
	Catalog *catalog.Catalog
	// Access is what the statement may do in it.
	Access catalog.Access
	// Delegated is set unless the user has given its own password. A token, a key or an impersonator must not get more that lasts.
	Delegated bool
	// External is the current catalog, unless that is the built-in one, and Database the current one in that.
	External, Database string
	// Parameters are the values of the question marks. Missing ones are NULL.
	Parameters []types.Constant
	// Session is nil for a stored definition, which may depend on nothing but tables.
	Session Session
}

// binder binds one statement. Like the parser, it fails by a panic that its entry points recover.
type binder struct {
	Environment
	now       time.Time
	relations int
	depth     int
	common    map[*syntax.Derived]*plan.CommonTable
	about     About
	// loan is the innermost view that is being bound. lent is set once one has read what its reader may not.
	loan *loan
	lent bool
	// given resolves VALUES(column) in ON DUPLICATE KEY UPDATE.
	given *scope
	// variables has the fields of a load, which may be named like variables.
	variables *scope
}

type failure struct{ err error }

func recoverFailure(err *error) {
	switch cause := recover().(type) {
	case nil:
	case failure:
		*err = cause.err
	case function.Refusal:
		*err = cause.Err
	default:
		panic(cause)
	}
}

func fail(at syntax.Node, class fault.Class, format string, args ...any) {
	panic(failure{fault.At(at.Offset(), class, format, args...)})
}

func check(at syntax.Node, err error) {
	if err != nil {
		panic(failure{fault.Place(err, at.Offset())})
	}
}

// try returns the error of some binding, in place of failing.
func try(bind func()) (err error) {
	defer recoverFailure(&err)
	bind()
	return nil
}

// kept binds an expression that a definition keeps. An error in it is placed at the given node.
func (b *binder) kept(at syntax.Node, text string, s *scope) (bound plan.Expr) {
	e, err := syntax.ParseExpression(text)
	if err == nil {
		err = try(func() { bound = b.expr(e, s) })
	}
	if err != nil {
		cause := fault.From(err)
		fail(at, cause.Class, "in %.100s: %s", text, cause.Message)
	}
	// It would read with the rights of whoever writes to the table.
	if plan.Contains(bound, func(e plan.Expr) bool { _, ok := e.(*plan.Subquery); return ok }) {
		fail(at, fault.Invalid, "%.100s has a subquery", text)
	}
	return bound
}

// fixed binds a kept expression whose value depends on some fields alone.
func fixed(at syntax.Node, text string, fields []field) plan.Expr {
	bound := (&binder{Environment: unlimited(&catalog.Catalog{})}).kept(at, text, &scope{fields: fields})
	if plan.IsVolatile(bound) {
		fail(at, fault.Invalid, "%.100s is not deterministic", text)
	}
	return bound
}

// unlimited is the environment of a stored definition.
func unlimited(in *catalog.Catalog) Environment {
	return Environment{Catalog: in, Access: catalog.Access{Rights: auth.Unlimited, In: in, Latest: in}}
}

// Statement binds any statement but a syntax.Transaction, which has nothing to resolve.
func Statement(statement syntax.Statement, environment Environment) (bound plan.Statement, err error) {
	b := binder{Environment: environment}
	err = try(func() { bound = b.statement(statement) })
	return bound, fault.Place(err, statement.Offset())
}

// Cube binds a cube's defining query.
func Cube(view *catalog.View, in *catalog.Catalog) (query *plan.Query, err error) {
	defer recoverFailure(&err)
	b := binder{Environment: unlimited(in)}
	return b.viewQuery(syntax.At(0), view), nil
}

// viewQuery binds a view's query with the binder's own rights. An error in it is placed where the view is used.
func (b *binder) viewQuery(at syntax.Node, view *catalog.View) *plan.Query {
	outer := b.Environment
	b.External, b.Database, b.Parameters = view.QueryCatalog, view.QueryDatabase, nil
	var query *plan.Query
	err := try(func() {
		parsed, err := syntax.Parse(view.Query, syntax.Mode(view.Mode))
		check(at, err)
		query = renamed(at, b.query(parsed.Statement.(*syntax.Query), nil), view.ColumnNames)
	})
	if b.Environment = outer; err != nil {
		cause := fault.From(err)
		if !strings.HasPrefix(cause.Message, "in view ") {
			cause.Message = "in view " + view.Name + ": " + cause.Message
		}
		fail(at, cause.Class, "%s", cause.Message)
	}
	return query
}

// ViewColumns returns a view's query, for the names and types of its columns.
func ViewColumns(view *catalog.View, environment Environment) (query *plan.Query, err error) {
	defer recoverFailure(&err)
	b := binder{Environment: environment}
	return b.viewRows(syntax.At(0), view), nil
}

func (b *binder) statement(statement syntax.Statement) plan.Statement {
	switch s := statement.(type) {
	case *syntax.Query:
		return b.result(s)
	case *syntax.Insert:
		return b.insert(s)
	case *syntax.Load:
		return b.load(s)
	case *syntax.Export:
		return b.export(s)
	case *syntax.Routine:
		return b.routine(s)
	case *syntax.Update:
		return b.update(s)
	case *syntax.Explain:
		explain := &plan.Explain{Statement: b.statement(s.Statement), Analyze: s.Analyze}
		if b.lent {
			fail(s, fault.AccessDenied, "Access denied; EXPLAIN of a view needs SELECT on all that it reads")
		}
		return explain
	case *syntax.Account:
		return b.account(s)
	case *syntax.AccessKey:
		return b.accessKey(s)
	case *syntax.Grant:
		return b.grant(s)
	case *syntax.SetRole:
		return b.setRoles(s)
	case *syntax.ExecuteAs:
		return b.become(s)
	case *syntax.Use:
		external, parts := b.split(s.Name, 1)
		return &plan.Use{External: external, Database: parts[0]}
	case *syntax.Kill:
		return &plan.Kill{Connection: b.count(s.Connection), QueryOnly: s.QueryOnly}
	case *syntax.Connection:
		return b.connection(s)
	case *syntax.RefreshTable:
		return b.refreshTable(s)
	case *syntax.CacheSelect:
		return b.cacheSelect(s)
	case *syntax.ResourceGroup:
		return b.resourceGroup(s)
	case *syntax.Warehouse:
		return b.warehouse(s)
	case *syntax.SubmitTask:
		return b.submitTask(s)
	case *syntax.DropTask:
		return b.dropTask(s)
	case *syntax.Set:
		return b.set(s)
	case *syntax.Show:
		return b.show(s)
	}
	return b.define(statement)
}

// result binds a query whose rows go to the client. It shows a sketch as NULL, except to a dump.
func (b *binder) result(s *syntax.Query) *plan.Query {
	query := b.query(s, nil)
	if b.lent {
		query.Root = plan.WithoutIdleBarriers(query.Root)
	}
	if columns := query.Root.Columns(); !s.Uncached && slices.ContainsFunc(columns, func(c *plan.Column) bool { return c.Of.IsSketch() }) {
		exprs := plan.Exprs(columns)
		for i, column := range columns {
			if column.Of.IsSketch() {
				exprs[i] = &plan.Literal{Of: column.Of}
			}
		}
		query.Root = plan.NewProject(query.Root, exprs...)
	}
	return query
}

func (b *binder) set(s *syntax.Set) plan.Statement {
	if only := s.Settings[0]; len(s.Settings) == 1 && only.Variable.Name == "catalog" && !only.Variable.Global && only.Value != nil {
		external, _ := b.split(syntax.Name{Parts: []string{b.point(only.Value).Value.Str}}, 0)
		return &plan.Use{External: external}
	}
	set := &plan.Set{}
	for _, setting := range s.Settings {
		bound := plan.Assignment{Name: setting.Variable.Name, Global: setting.Variable.Global}
		if bound.Global {
			b.need(setting.Variable, auth.Operate, auth.TheSystem)
		}
		if setting.Value != nil {
			bound.Value = b.expr(setting.Value, &scope{})
		}
		set.Assignments = append(set.Assignments, bound)
	}
	return set
}
