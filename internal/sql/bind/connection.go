package bind

import (
	"regexp"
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
		_, err := b.Catalog.Connection(auth.Volume, name)
		check(at, err)
	}
}

var creations = map[auth.Kind]auth.Privileges{auth.Volume: auth.CreateVolume, auth.Catalog: auth.CreateCatalog, auth.Mount: auth.CreateMount}

func (b *binder) connection(s *syntax.Connection) *plan.Define {
	checkName(s, s.Name, maxDatabaseName)
	old, unknown := b.Catalog.Connection(s.Kind, s.Name)
	switch s.Verb {
	case "DEFAULT":
		b.need(s, auth.Operate, auth.TheSystem)
		b.needVolume(s, auth.Alter, s.Name)
		return b.lenient(s, catalog.Change{DefaultVolume: s.Name}, false)
	case "CREATE":
		b.need(s, creations[s.Kind], auth.TheSystem)
	default:
		b.need(s, auth.PrivilegeNamed(s.Verb), auth.Object{Kind: s.Kind, Name: s.Name})
	}
	change := &catalog.Connected{Kind: s.Kind, Name: s.Name, Old: old}
	switch {
	case s.Kind == auth.Volume && s.Name == catalog.BuiltInVolume:
		fail(s, fault.Invalid, "%s is the server's --lake, which no statement changes", s.Name)
	case s.Kind == auth.Catalog && s.Name == catalog.BuiltIn:
		fail(s, fault.Invalid, "%s has the tables that Freshet stores, and no statement changes it", s.Name)
	case s.Verb == "CREATE" && old != nil:
		b.excused(s, fault.New(fault.Invalid, "the %s '%s' already exists", s.Kind.Noun(), s.Name), s.Lenient, fault.Invalid)
		return &plan.Define{}
	case s.Verb != "CREATE" && b.excused(s, unknown, s.Lenient, fault.Invalid, fault.UnknownDatabase):
		return &plan.Define{}
	case s.Verb == "DROP":
		return b.lenient(s, catalog.Change{Connect: change}, false)
	case s.Verb == "CREATE":
		old = newConnection(s)
	}
	if change.New = new(*old); s.Kind == auth.Mount && isLocal(old.Location) {
		b.need(s, auth.File, auth.TheSystem)
	}
	given := map[string]string{}
	for _, property := range s.Properties {
		if property.Key != "enabled" || !strings.EqualFold(property.Value, "true") {
			given[property.Key] = property.Value
		}
	}
	if !isLocal(old.Location) || s.Kind != auth.Mount || len(given) > 0 {
		b.need(s, auth.URL, auth.TheSystem)
	}
	if s.Comment != nil {
		change.New.Comment = *s.Comment
	}
	check(s, b.Session.Connect(s.Kind, change.New, given))
	return b.lenient(s, catalog.Change{Connect: change}, false)
}

func isLocal(path string) bool { return !strings.Contains(strings.TrimPrefix(path, "file://"), "://") }

var (
	// A mount is also a bucket.
	mountName   = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{1,61}[a-z0-9]$`)
	catalogName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
)

func newConnection(s *syntax.Connection) *catalog.Connection {
	switch {
	case s.Kind == auth.Catalog && !catalogName.MatchString(s.Name):
		fail(s, fault.Invalid, "a catalog's name has only letters, digits and _")
	case s.Kind == auth.Catalog:
		return &catalog.Connection{Name: s.Name}
	case s.Kind == auth.Mount && !mountName.MatchString(s.Name):
		fail(s, fault.Invalid, "a mount's name has from 3 to 63 small letters, digits and hyphens, and no hyphen at either end")
	case s.Kind == auth.Mount && s.Name == catalog.LakeBucket:
		fail(s, fault.Invalid, "%s is the bucket of Freshet's own tables; give the mount another name", s.Name)
	case s.Kind == auth.Mount && isLocal(s.Locations[0]) && !strings.HasPrefix(strings.TrimPrefix(s.Locations[0], "file://"), "/"):
		fail(s, fault.Invalid, "a mount's location is s3://bucket/prefix, hdfs://host:port/path or file:///path")
	case s.Kind == auth.Mount:
	case s.Type != "S3" && s.Type != "HDFS":
		fail(s, fault.Unsupported, "a storage volume of TYPE = %.20s is not supported; use S3 or HDFS, or --lake for a directory", s.Type)
	case len(s.Locations) != 1 || !strings.HasPrefix(s.Locations[0], strings.ToLower(s.Type)+"://"):
		fail(s, fault.Invalid, "LOCATIONS must be one URL that starts with %s://", strings.ToLower(s.Type))
	}
	return &catalog.Connection{Name: s.Name, Type: s.Type, Location: s.Locations[0], ReadOnly: s.ReadOnly}
}
