package plan

import (
	"time"

	"github.com/freshetdb/freshet/internal/catalog"
)

// ManyRows is a count past which a limit is taken to limit nothing.
const ManyRows = 1 << 40

// Version is a state of an external table: that of a snapshot, a branch or a tag by its Name, or else that of a Time.
type Version struct {
	Name string
	Time time.Time
}

// ExternalTable is a table of an external catalog, as one statement sees it.
type ExternalTable struct {
	Catalog string
	// Schema has its name and its columns. A column whose type Freshet lacks has the Null type.
	Schema *catalog.Table
	// Instants has the ordinals of the columns that have times in UTC.
	Instants []int
	// Source is for the package that runs the plan.
	Source any
}

// External reads an external table. Scan names its columns, and is not an input.
type External struct {
	*ExternalTable
	Scan *Scan
	// Local has, for some columns, their values in the session's time zone.
	Local map[*Column]Expr
}

// Columns implements Node.
func (n *External) Columns() []*Column { return n.Scan.Output }

func (n *External) String() string {
	return "scan " + n.Catalog + "." + describeNode(n.Scan)[len("scan "):]
}

// Warm reads a query's rows only so that the cache has them. Its Query gives one row.
type Warm struct {
	*Query
	Verbose bool
}

// Refresh has the next statement ask again about an external table.
type Refresh struct {
	Catalog string
	Table   catalog.Name
}

func (*Warm) statement()    {}
func (*Refresh) statement() {}
