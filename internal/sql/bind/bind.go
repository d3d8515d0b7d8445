// Package bind resolves a parsed statement's names and types, and makes it a plan.
package bind

import (
	"time"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/types"
)

// builtInCatalog is the first of a table name's three parts.
const builtInCatalog = "default_catalog"

// Session is what a statement can learn from outside the catalog.
type Session interface {
	// Variable returns a system variable.
	Variable(name string) (types.Constant, error)
	// Function returns the value of a function such as database(), if it is one.
	Function(name string) (types.Constant, bool)
	// Zone returns the session's time zone.
	Zone() *time.Location
	// Files finds the files of a FILES() path and all their columns. A column
	// whose type Freshet lacks has the Null type.
	Files(pattern string) (*plan.Files, error)
}

// Environment is what a statement is bound against.
type Environment struct {
	Catalog  *catalog.Catalog
	Database string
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
}

type failure struct{ err error }

func recoverFailure(err *error) {
	switch cause := recover().(type) {
	case nil:
	case failure:
		*err = cause.err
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

// Statement binds a statement.
func Statement(statement syntax.Statement, environment Environment) (bound plan.Statement, err error) {
	defer recoverFailure(&err)
	b := binder{Environment: environment}
	return b.statement(statement), nil
}

// Cube binds a cube's defining query.
func Cube(cube *catalog.Cube, in *catalog.Catalog) (query *plan.Query, err error) {
	defer recoverFailure(&err)
	b := binder{Environment: Environment{Catalog: in}}
	return b.view(syntax.At(0), &cube.View), nil
}

// view binds a view's query. An error in it is placed where the view is used.
func (b *binder) view(at syntax.Node, view *catalog.View) *plan.Query {
	outer := b.Environment
	b.Database, b.Parameters = view.QueryDatabase, nil
	query, err := func() (query *plan.Query, err error) {
		defer recoverFailure(&err)
		parsed, err := syntax.Parse(view.Query)
		check(at, err)
		return renamed(at, b.query(parsed.Statement.(*syntax.Query), nil), view.ColumnNames), nil
	}()
	if b.Environment = outer; err != nil {
		cause := fault.From(err)
		fail(at, cause.Class, "in view %s: %.300s", view.Name, cause.Message)
	}
	return query
}

var transactions = map[string]plan.Transaction{"BEGIN": plan.Begin, "COMMIT": plan.Commit, "ROLLBACK": plan.Rollback}

func (b *binder) statement(statement syntax.Statement) plan.Statement {
	switch s := statement.(type) {
	case *syntax.Query:
		return b.query(s, nil)
	case *syntax.Insert:
		return b.insert(s)
	case *syntax.Update:
		return b.update(s)
	case *syntax.Delete:
		return b.delete(s)
	case *syntax.Transaction:
		return transactions[s.Verb]
	case *syntax.Explain:
		return &plan.Explain{Statement: b.statement(s.Statement)}
	case *syntax.Use:
		return &plan.Use{Database: databaseName(s.Name)}
	case *syntax.Set:
		return b.set(s)
	case *syntax.Show:
		return b.show(s)
	case *syntax.Describe:
		return b.describe(s)
	}
	return b.define(statement)
}

func (b *binder) set(s *syntax.Set) plan.Statement {
	set := &plan.Set{}
	for _, assignment := range s.Assignments {
		bound := plan.Assignment{Name: assignment.Name.Parts[0]}
		if assignment.Value != nil {
			bound.Value = b.expr(assignment.Value, &scope{})
		}
		set.Assignments = append(set.Assignments, bound)
	}
	return set
}

// withoutCatalog returns the parts of a name that has at most the given number after its catalog.
func withoutCatalog(name syntax.Name, most int) []string {
	switch {
	case len(name.Parts) <= most:
		return name.Parts
	case len(name.Parts) > most+1:
		fail(name, fault.Syntax, "the name has too many parts")
	case name.Parts[0] != builtInCatalog:
		fail(name, fault.UnknownDatabase, "Unknown catalog '%s'", name.Parts[0])
	}
	return name.Parts[1:]
}

func databaseName(name syntax.Name) string { return withoutCatalog(name, 1)[0] }

func (b *binder) qualified(name syntax.Name) catalog.Name {
	parts := withoutCatalog(name, 2)
	if len(parts) == 1 {
		return catalog.Name{Database: b.Database, Name: parts[0]}
	}
	return catalog.Name{Database: parts[0], Name: parts[1]}
}

func (b *binder) table(name syntax.Name) *catalog.Table {
	full := b.qualified(name)
	table, err := b.Catalog.Table(full.Database, full.Name)
	check(name.At, err)
	return table
}
