package bind

import (
	"strings"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
)

// needVolume fails unless the user has a privilege on a storage volume that exists.
func (b *binder) needVolume(at syntax.Node, needed auth.Privileges, name string) {
	if b.need(at, needed, auth.Object{Kind: auth.Volume, Name: name}); name != catalog.BuiltInVolume {
		_, err := b.Catalog.Volume(name)
		check(at, err)
	}
}

func (b *binder) volume(s *syntax.Volume) *plan.Define {
	checkName(s, s.Name, maxDatabaseName)
	old, unknown := b.Catalog.Volume(s.Name)
	switch s.Verb {
	case "DEFAULT":
		b.need(s, auth.Operate, auth.TheSystem)
		b.needVolume(s, auth.Alter, s.Name)
		return b.lenient(s, catalog.Change{DefaultVolume: s.Name}, false)
	case "CREATE":
		b.need(s, auth.CreateVolume, auth.TheSystem)
	default:
		b.need(s, auth.PrivilegeNamed(s.Verb), auth.Object{Kind: auth.Volume, Name: s.Name})
	}
	switch {
	case s.Name == catalog.BuiltInVolume:
		fail(s, fault.Invalid, "%s is the server's --lake, which no statement changes", s.Name)
	case s.Verb == "CREATE" && old != nil:
		b.excused(s, fault.New(fault.Invalid, "the storage volume '%s' already exists", s.Name), s.Lenient, fault.Invalid)
		return &plan.Define{}
	case s.Verb != "CREATE" && b.excused(s, unknown, s.Lenient, fault.Invalid):
		return &plan.Define{}
	case s.Verb == "DROP":
		return b.lenient(s, catalog.Change{DropVolume: s.Name}, false)
	case s.Verb == "CREATE":
		old = newVolume(s)
	}
	b.need(s, auth.URL, auth.TheSystem)
	next, given := new(*old), lowered(nil, nil)
	for _, property := range s.Properties {
		if property.Key != "enabled" || !strings.EqualFold(property.Value, "true") {
			given[property.Key] = property.Value
		}
	}
	if s.Comment != nil {
		next.Comment = *s.Comment
	}
	check(s, b.Session.PrepareVolume(next, given))
	return b.lenient(s, catalog.Change{PutVolume: next}, false)
}

func newVolume(s *syntax.Volume) *catalog.Volume {
	if s.Type != "S3" && s.Type != "HDFS" {
		fail(s, fault.Unsupported, "a storage volume of TYPE = %.20s is not supported; use S3 or HDFS, or --lake for a directory", s.Type)
	}
	if len(s.Locations) != 1 || !strings.HasPrefix(s.Locations[0], strings.ToLower(s.Type)+"://") {
		fail(s, fault.Invalid, "LOCATIONS must be one URL that starts with %s://", strings.ToLower(s.Type))
	}
	return &catalog.Volume{Name: s.Name, Type: s.Type, Location: s.Locations[0]}
}
