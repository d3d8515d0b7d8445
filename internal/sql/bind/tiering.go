package bind

import (
	"cmp"
	"encoding/hex"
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

// Partitions tells a table's partitions apart by keys that never change: the name of an automatic
// one, and where a declared one starts. A table that is not partitioned has one, whose key is empty.
type Partitions struct {
	// Scan has the row id, and the columns that Keys are computed from.
	Scan *plan.Scan
	Keys []plan.Expr

	scheme
	// places has that of each declared partition, by its key.
	places   map[string]int
	cooldown catalog.Period
	zone     *time.Location
}

// PartitionsIn returns those of a table in a catalog.
func PartitionsIn(table *catalog.Table, in *catalog.Catalog) (p *Partitions, err error) {
	defer recoverFailure(&err)
	return partitionsIn(syntax.At(0), table, in), nil
}

func partitionsIn(at syntax.Node, table *catalog.Table, in *catalog.Catalog) *Partitions {
	p := &Partitions{Partitioning: &catalog.Partitioning{}, table: table, places: map[string]int{}}
	var err error
	p.cooldown, err = table.Period(catalog.Cooldown, "")
	check(at, err)
	p.zone, err = function.Zone(*cmp.Or(in.Globals["time_zone"], new("UTC")))
	if check(at, err); table.Partitioning == nil {
		return p
	}
	scan, fields := scanOf(table, "")
	p.scheme = partitioned(at, table, fields)
	idsOf([]*plan.Scan{scan})
	p.Scan, p.Keys = scan, p.keys
	for place := range p.Partitions {
		p.places[p.keyAt(place)] = place
	}
	return p
}

func (p *Partitions) keyAt(place int) string {
	partition := &p.Partitions[place]
	if p.Kind == catalog.ByList {
		return "l" + hex.EncodeToString(partition.Values[0].Key)
	}
	return "r" + hex.EncodeToString(partition.Lower.Key)
}

// KeyOf returns the key of the partition that holds some values of Keys.
func (p *Partitions) KeyOf(values types.Row) string {
	if p.Kind == "" {
		return p.nameOf(values)
	}
	return p.keyAt(p.Locate(p.appendKey(nil, values)))
}

// Declared lists the keys; nil if the partitions are automatic.
func (p *Partitions) Declared() []string {
	switch {
	case p.keys == nil:
		return []string{""}
	case p.Kind == "":
		return nil
	}
	keys := make([]string, len(p.Partitions))
	for place := range keys {
		keys[place] = p.keyAt(place)
	}
	return keys
}

// Name returns the name of a partition.
func (p *Partitions) Name(key string) string {
	if place, declared := p.places[key]; declared {
		return p.Partitions[place].Name
	}
	return cmp.Or(key, p.table.Name)
}

// ages reports whether the partitions are spans of time.
func (p *Partitions) ages() bool {
	return p.Kind != catalog.ByList && p.keys != nil && p.keys[0].Type().IsTemporal()
}

// Cooldown returns when a partition goes cold by its age; the zero time for never.
func (p *Partitions) Cooldown(key string) time.Time {
	if !p.cooldown.Set || !p.ages() {
		return time.Time{}
	}
	var end types.Value
	if try(func() { end = p.endOf(key) }) != nil || !end.Valid {
		return time.Time{}
	}
	wall := p.cooldown.After(end.Time(p.keys[0].Type()))
	return time.Date(wall.Year(), wall.Month(), wall.Day(), wall.Hour(), wall.Minute(), wall.Second(), wall.Nanosecond(), p.zone)
}

// endOf returns the first time after a partition; NULL if there is none.
func (p *Partitions) endOf(key string) types.Value {
	if place, declared := p.places[key]; declared {
		return p.valuesOf(p.Partitions[place].Upper)[0]
	}
	first := p.parseName(key)[0]
	switch call, _ := p.keys[0].(*plan.Call); {
	case call != nil && function.UnitOf(call) != "":
		return p.after(first, function.UnitsOf(call), function.UnitOf(call))
	case p.keys[0].Type().Kind == types.Date:
		return p.after(first, 1, "day")
	}
	return first
}

func (b *binder) tiering(table *catalog.Table, action syntax.Tiering) *plan.Define {
	order := &plan.Tiering{Table: table.ID, Moves: action.Moves, Cold: action.Cold, Whole: !action.Moves}
	p := partitionsIn(action, table, b.Catalog)
	for _, name := range action.Names {
		text := name.Parts[0]
		switch place := p.Find(text); {
		case place >= 0:
			text = p.keyAt(place)
		case p.keys == nil && strings.EqualFold(text, table.Name):
			text = ""
		case p.keys != nil && p.Kind == "" && p.parseName(text) != nil:
			text = p.nameOf(p.parseName(text))
		default:
			fail(name, fault.Invalid, "Unknown partition '%s' in table '%s'", text, table.Name)
		}
		order.Partitions = append(order.Partitions, text)
	}
	return &plan.Define{Tiering: order}
}

// tiersOf returns, for the name of a partition, its tier and the time at which it goes cold.
func (b *binder) tiersOf(at syntax.Node, table *catalog.Table, name plan.Expr) (medium, cooldown plan.Expr) {
	p, placed, keys := partitionsIn(at, table, b.Catalog), b.Session.Placed(table), map[string]string{}
	for _, key := range p.Declared() {
		keys[p.Name(key)] = key
	}
	told := func(title string, t types.Kind, tell func(key string) types.Value) plan.Expr {
		return function.InGo(title, false, types.Of(t), func(names types.Row) (types.Value, error) {
			if key, declared := keys[names[0].Str]; declared {
				return tell(key), nil
			}
			return tell(names[0].Str), nil
		}, name)
	}
	zone := b.Session.Zone()
	return told("tier", types.Varchar, func(key string) types.Value {
			return types.NewString(map[bool]string{false: "HOT", true: "COLD"}[placed[key]])
		}), told("cooldown", types.Datetime, func(key string) (value types.Value) {
			if at := p.Cooldown(key); !at.IsZero() && at.Year() < 9999 {
				value = types.NewTime(types.Of(types.Datetime), function.WallClock(at, zone))
			}
			return value
		})
}

// checkTiering checks the properties that are about the lake.
func (b *binder) checkTiering(at syntax.Node, table *catalog.Table) {
	for _, property := range []string{catalog.SyncInterval, catalog.LakeRetention, catalog.Cooldown} {
		_, err := table.Period(property, "")
		check(at, err)
	}
	if table.Properties[catalog.Cooldown] != "" && !partitionsIn(at, table, b.Catalog).ages() {
		fail(at, fault.Invalid, "%s needs a table that is partitioned first by a date or datetime, and not by LIST", catalog.Cooldown)
	}
}

// giveVolume gives a new table the default storage volume, unless it names one.
func (b *binder) giveVolume(at syntax.Node, table *catalog.Table) {
	usual := cmp.Or(b.Catalog.DefaultVolume, catalog.BuiltInVolume)
	switch name := table.Properties[catalog.StorageVolume]; {
	case name == "" && usual != catalog.BuiltInVolume:
		table.Properties = table.Clone().Properties
		table.Properties[catalog.StorageVolume] = usual
	case name != "" && name != usual:
		b.needVolume(at, auth.Usage, name)
	}
}
