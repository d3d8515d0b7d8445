package bind_test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/bind"
	"github.com/freshetdb/freshet/internal/sql/emit"
	"github.com/freshetdb/freshet/internal/sql/eval"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/types"
)

// outside stands for everything beyond the front end.
type outside struct{}

func (outside) Variable(string, bool) (types.Constant, error) { return types.TextConstant("UTC"), nil }

func (outside) Function(string) (types.Constant, bool)                         { return types.Constant{}, false }
func (outside) Submit(*catalog.Task) error                                     { return nil }
func (outside) Zone() *time.Location                                           { return time.UTC }
func (outside) Files(*plan.FileSet) (plan.Node, error)                         { return &plan.Files{}, nil }
func (outside) System(string, bind.About, catalog.Access) (*plan.Query, error) { return nil, nil }
func (outside) NewKey() (auth.AccessKey, string)                               { return auth.AccessKey{}, "" }

func (outside) Number(*catalog.Table, types.Value) (types.Value, error) { return types.NewInt(1), nil }
func (outside) NextNumber(*catalog.Table) int64                         { return 1 }
func (outside) Maintainable(*catalog.View, *catalog.Catalog) error {
	return fault.New(fault.Unsupported, "no cubes")
}

func (outside) External(string, catalog.Name, *plan.Version) (*plan.ExternalTable, error) {
	return nil, fault.New(fault.Unsupported, "no catalogs")
}

func (outside) Connect(auth.Kind, *catalog.Connection, map[string]string) error { return nil }
func (outside) Placed(*catalog.Table) map[string]bool                           { return nil }
func (outside) Sortable(query func() string) string                             { return "(" + query() + ")" }
func (outside) Prepare(*catalog.Job, map[string]string) error                   { return nil }

func (outside) Lock(*catalog.Table, int64) error { return nil }

func (outside) Sleep(time.Duration) error              { return nil }
func (outside) Warn(error)                             {}
func (outside) Leaf(plan.Node) (string, error)         { return "leaf", nil }
func (outside) Literal(types.Type, types.Value) string { return "literal" }

func (outside) Call(func(types.Row) (types.Value, error), []types.Type, *plan.Call, []string) (string, error) {
	return "call", nil
}

func bound(text string, in *catalog.Catalog) (plan.Statement, error) {
	parsed, err := syntax.Parse(text, 0)
	if err != nil {
		return nil, err
	}
	if _, controls := parsed.Statement.(*syntax.Transaction); controls {
		return nil, nil
	}
	return bind.Statement(parsed.Statement, bind.Environment{Catalog: in, Access: catalog.Access{Rights: auth.Unlimited, In: in, Latest: in}, Database: "test", Session: outside{}})
}

// FuzzFrontEnd starts from the statements of the SQL test files, against the tables that they create.
func FuzzFrontEnd(f *testing.F) {
	in, _ := new(catalog.Catalog).Apply(&catalog.Change{Steps: []*catalog.Change{{CreateDatabase: "test"}, {Accounts: &auth.Change{Put: []*auth.Account{{Identity: auth.RootUser, Roles: []string{auth.Root}}}}}}}, 1)
	paths, _ := filepath.Glob("../../../test/sql/*.test")
	if len(paths) == 0 {
		f.Fatal("there are no SQL test files")
	}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		for i, match := range regexp.MustCompile(`(?m)^\w*> (.*(?:\n  .*)*)`).FindAllStringSubmatch(string(content), -1) {
			f.Add(match[1])
			statement, _ := bound(match[1], in)
			if define, ok := statement.(*plan.Define); ok && len(define.Change.Steps) == 1 && define.Change.Steps[0].KeepUntil == 0 {
				if next, err := in.Apply(&define.Change, catalog.ID(i+2)); err == nil {
					in = next
				}
			}
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		syntax.Split(text)
		statement, err := bound(text, in)
		if err != nil && fault.From(fault.Locate(err, text)).Line == 0 {
			t.Fatalf("the error has no position: %v", err)
		}
		if query, ok := statement.(*plan.Query); ok {
			plan.Describe(query.Root)
			if program := eval.Compile(query.Root); program != nil {
				_, _ = program()
			}
			_, err = emit.Query(query.Root, outside{})
		}
		if fault.Is(err, fault.Internal) {
			t.Fatalf("%s: %v", text, err)
		}
	})
}
