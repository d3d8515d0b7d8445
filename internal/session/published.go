package session

import (
	"context"
	"maps"
	"slices"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/lake"
	"github.com/freshetdb/freshet/internal/store/txn"
)

// Placed implements bind.Session.
func (r *run) Placed(table *catalog.Table) map[string]bool {
	return r.transaction.Snapshot().Table(table.ID).Lake.Clone().Placed
}

// Namespaces lists the databases that the user may enter.
func (s *Session) Namespaces() ([]string, error) {
	if err := s.authorize(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.latest.Databases)), func(name string) bool { return !s.access(s.latest).Enters(name) }), nil
}

// published passes visit each table of a database that is in the lake and that the user may read.
func (s *Session) published(database string, visit func(*txn.Table)) error {
	snapshot := s.service.Store.Snapshot()
	defer snapshot.Release()
	if err := s.authorize(); err != nil || snapshot.Catalog.Databases[database] == nil {
		return err
	}
	for _, schema := range snapshot.Catalog.Databases[database].Tables {
		if table := snapshot.Table(schema.ID); lake.Published(table) && s.access(snapshot.Catalog).Allows(auth.Select, snapshot.Catalog.Object(schema.FullName())) {
			visit(table)
		}
	}
	return nil
}

// PublishedTables lists those of a database that the user may read.
func (s *Session) PublishedTables(database string) (names []string, err error) {
	err = s.published(database, func(table *txn.Table) { names = append(names, table.Schema.Name) })
	slices.Sort(names)
	return names, err
}

// PublishedTable returns the address and the content of the Iceberg metadata of one of those; nothing if it is none.
func (s *Session) PublishedTable(ctx context.Context, name catalog.Name) (url string, metadata []byte, err error) {
	if denied := s.published(name.Database, func(table *txn.Table) {
		if table.Schema.Name == name.Name {
			url, metadata, err = s.service.Lake.Metadata(ctx, table)
		}
	}); denied != nil {
		return "", nil, denied
	}
	return url, metadata, err
}
