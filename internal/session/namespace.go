package session

import (
	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/lake"
	"github.com/freshetdb/freshet/internal/mount"
)

// Visitor returns a session that is good only for the files of an admitted user. It is in no list, and need not be closed.
func (s *Service) Visitor(user *auth.Account, host string) *Session {
	visitor := &Session{service: s, user: user}
	visitor.activity.Host = host
	return visitor
}

// Tree returns a mount on which the user has a privilege. It is the one check for every way to the files.
func (s *Session) Tree(name string, needed auth.Privileges) (mount.Tree, error) {
	if err := s.need(needed, auth.Object{Kind: auth.Mount, Name: name}, "/"+name); err != nil {
		return mount.Tree{}, err
	}
	switch defined := s.latest.Mounts[name]; {
	case defined == nil:
		return mount.Tree{}, fault.New(fault.UnknownDatabase, "Unknown mount '%.100s'", name)
	case defined.ReadOnly && needed == auth.Write:
		return mount.Tree{}, fault.New(fault.ReadOnly, "the mount %s is read-only", name)
	default:
		return s.service.Keeper.Root(defined)
	}
}

// LakeTree returns the tree that has a file of one of Freshet's own tables, which the user may read. It is for that key alone.
func (s *Session) LakeTree(key string) (mount.Tree, error) {
	snapshot := s.service.Store.Snapshot()
	defer snapshot.Release()
	if err := s.authorize(); err != nil {
		return mount.Tree{}, err
	}
	table := lake.Owner(snapshot, key)
	// A table that is in the recycle bin has given its name, and its grants, away.
	if table == nil || !isNamed(snapshot.Catalog, table.Schema) {
		return mount.Tree{}, fault.New(fault.UnknownFile, "no published table has the file %.200s", key)
	}
	if err := s.need(auth.Select, snapshot.Catalog.Object(table.Schema.FullName()), key); err != nil {
		return mount.Tree{}, err
	}
	return s.service.Keeper.Stores.Over(s.service.Lake.Served(table)), nil
}

func isNamed(in *catalog.Catalog, table *catalog.Table) bool {
	database := in.Databases[table.Database]
	return database != nil && database.Tables[table.Name] != nil && database.Tables[table.Name].ID == table.ID
}
