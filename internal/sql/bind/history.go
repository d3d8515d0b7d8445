package bind

import (
	"time"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/types"
)

// changesFunction is the table function of a table's net changes.
const changesFunction = "changes"

// moment binds a version or a time of the past.
func (b *binder) moment(e syntax.Expr, timed bool) catalog.Moment {
	b.needSession(e, "a table's history")
	if parameter, ok := e.(*syntax.Parameter); ok && parameter.Index >= len(b.Parameters) {
		return catalog.Moment{}
	}
	if !timed {
		given := b.point(e)
		return catalog.AtCommit(uint64(b.count(&syntax.Literal{At: syntax.At(e.Offset()), Type: given.Of, Value: given.Value})))
	}
	return catalog.AtTime(b.pastInstant(e))
}

func (b *binder) pastInstant(e syntax.Expr) time.Time {
	t := b.instant(e, "FOR TIMESTAMP AS OF")
	if t.After(time.Now()) {
		fail(e, fault.Invalid, "%v is in the future", catalog.AtTime(t))
	}
	return t
}

func (b *binder) point(e syntax.Expr) *plan.Literal {
	given, ok := b.expr(e, &scope{}).(*plan.Literal)
	if !ok || !given.Value.Valid {
		fail(e, fault.Invalid, "a version or a time must be a constant, and not NULL")
	}
	return given
}

// instant binds a clause's time, in the session's zone.
func (b *binder) instant(e syntax.Expr, clause string) time.Time {
	given, datetime := b.point(e), types.Of(types.Datetime)
	value, err := types.Convert(given.Value, given.Of, datetime)
	if err != nil {
		fail(e, fault.BadValue, "%s needs a date and time", clause)
	}
	t := value.Time(datetime)
	return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), b.Session.Zone())
}

func pastOf(scan *plan.Scan, at catalog.Moment) *plan.Past {
	return &plan.Past{Scan: scan, At: at, Sign: &plan.Column{Name: "_sign", Of: types.Of(types.Int)}}
}

// changes binds CHANGES(table, after, through).
func (b *binder) changes(r *syntax.TableFunction) (plan.Node, []field) {
	var name *syntax.Name
	if len(r.Args) == 3 && r.Columns == nil {
		given, _ := b.constant(r.Args[0])
		parsed, _ := syntax.ParseExpression(given.Value.Str)
		name, _ = parsed.(*syntax.Name)
	}
	if name == nil {
		fail(r, fault.Invalid, "CHANGES takes a table's name in quotes and two versions, and no list of columns")
	}
	name.At = r.At
	scan, fields := scanOf(b.target(&syntax.TableName{Name: *name}, auth.Select), r.Alias)
	past := pastOf(scan, b.moment(r.Args[2], false))
	if past.Since = new(b.moment(r.Args[1], false)); past.At.Before(*past.Since) && past.At != (catalog.Moment{}) {
		fail(r, fault.Invalid, "the first version of CHANGES is later than the second")
	}
	return past, append(fields, fieldsOver(fields[0].table, []string{past.Sign.Name}, []plan.Expr{past.Sign})...)
}
