package external

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/format"
	"github.com/freshetdb/freshet/internal/mount"
	"github.com/freshetdb/freshet/internal/sql/plan"
)

const (
	lastFormatVersion = 3
	maxMetadataBytes  = 256 << 20
	// loanTime is how long credentials that a catalog has lent are used once it lends others.
	loanTime = 5 * time.Minute
)

// metadata is what a reader needs of an Iceberg table's, in any version of the format.
type metadata struct {
	Version         int `json:"format-version"`
	Location        string
	Properties      map[string]string
	Schema          *iceberg.Schema
	Schemas         []*iceberg.Schema
	CurrentSchema   int                      `json:"current-schema-id"`
	Spec            []iceberg.PartitionField `json:"partition-spec"`
	Specs           []spec                   `json:"partition-specs"`
	DefaultSpec     int32                    `json:"default-spec-id"`
	CurrentSnapshot *int64                   `json:"current-snapshot-id"`
	Snapshots       []*snapshot
	Log             []struct {
		ID   int64 `json:"snapshot-id"`
		Time int64 `json:"timestamp-ms"`
	} `json:"snapshot-log"`
	Refs map[string]struct {
		ID   int64 `json:"snapshot-id"`
		Type string
	}
}

type spec struct {
	ID     int32 `json:"spec-id"`
	Fields []iceberg.PartitionField
}

type snapshot struct {
	ID           int64  `json:"snapshot-id"`
	ManifestList string `json:"manifest-list"`
	Schema       *int   `json:"schema-id"`
}

// icebergLayout finds the files of one snapshot, which is nil for a table that has none yet.
type icebergLayout struct {
	*Table
	*metadata
	snapshot *snapshot
	mapping  iceberg.NameMapping
	// source is the URL of the metadata, and access how its files have been reached since a time.
	source string
	access mount.Access
	since  time.Time
	// isCurrent is set unless it is of the past. past is the one such that was last asked for.
	isCurrent bool
	past      atomic.Pointer[Table]
	// manifests has the entries of those that were read, at first by an earlier snapshot.
	manifests atomic.Pointer[map[string][]*entry]
}

func icebergOf(t *Table) *icebergLayout {
	if t == nil {
		return nil
	}
	l, _ := t.layout.(*icebergLayout)
	return l
}

var lendable = map[string]string{
	"s3.access-key-id": "access_key", "s3.secret-access-key": "secret_key", "s3.session-token": "session_token",
	"s3.endpoint": "endpoint", "s3.path-style-access": "enable_path_style_access", "client.region": "region",
}

func (c *Catalog) loadFromREST(ctx context.Context, s *slot, old *Table) (*Table, error) {
	loaded, err := c.rest.Table(ctx, s.name.Database, s.name.Name)
	if err != nil {
		return nil, err
	}
	access, config := c.access, map[string]string{}
	if maps.Copy(config, loaded.Config); len(loaded.Credentials) > 0 {
		maps.Copy(config, loaded.Credentials[0].Config)
	}
	if c.rest.Vended && config["s3.access-key-id"] != "" {
		access.Lent, access.Lender = map[string]string{}, mount.Fingerprint(c.rest.URL, c.rest.Token, c.rest.Credential, s.name)
		for theirs, ours := range lendable {
			if ours = "aws.s3." + ours; config[theirs] != "" && c.access.Properties[ours] == "" {
				access.Lent[ours] = config[theirs]
			}
		}
	}
	if was := icebergOf(old); was != nil && loaded.Location != "" && was.source == loaded.Location && (maps.Equal(was.access.Lent, access.Lent) || time.Since(was.since) < loanTime) {
		return old, nil
	}
	return newIcebergTable(s, old, loaded.Location, loaded.Metadata, access)
}

func (c *Catalog) loadFromFile(ctx context.Context, s *slot, old *Table, url string) (*Table, error) {
	if was := icebergOf(old); was != nil && was.source == url {
		return old, nil
	}
	content, err := c.readFile(ctx, url, -1, c.access)
	if err == nil && (strings.HasSuffix(url, ".gz.metadata.json") || strings.HasSuffix(url, ".gz")) {
		var plain io.Reader
		if plain, err = format.Decompress(bytes.NewReader(content), "gzip"); err == nil {
			content, err = io.ReadAll(io.LimitReader(plain, maxMetadataBytes))
		}
	}
	if err != nil {
		return nil, err
	}
	return newIcebergTable(s, old, url, content, c.access)
}

// readFile returns a file of metadata, whose size is -1 if it is unknown.
func (c *Catalog) readFile(ctx context.Context, url string, size int64, access mount.Access) ([]byte, error) {
	place, err := c.Stores.Locate(url, access)
	if err != nil {
		return nil, err
	}
	file := place.File(size)
	if size < 0 {
		if file, err = place.Fixed(ctx); err != nil {
			return nil, err
		}
	}
	if file.Size > maxMetadataBytes {
		return nil, fault.New(fault.Limit, "%s is larger than %d bytes", url, maxMetadataBytes)
	}
	content, err := file.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(content)
}

func newIcebergTable(s *slot, old *Table, source string, content []byte, access mount.Access) (*Table, error) {
	m := &metadata{}
	if err := json.Unmarshal(content, m); err != nil {
		return nil, fault.New(fault.Unsupported, "the Iceberg metadata %s cannot be read: %.300v", source, err)
	}
	if m.Schemas = slices.DeleteFunc(m.Schemas, func(schema *iceberg.Schema) bool { return schema == nil }); len(m.Schemas) == 0 && m.Schema != nil {
		m.Schemas, m.CurrentSchema = []*iceberg.Schema{m.Schema}, m.Schema.ID
	}
	if m.Specs == nil {
		m.Specs = []spec{{Fields: m.Spec}}
	}
	l := &icebergLayout{metadata: m, source: source, access: access, since: time.Now(), isCurrent: true}
	if mapping := m.Properties["schema.name-mapping.default"]; mapping != "" && json.Unmarshal([]byte(mapping), &l.mapping) != nil {
		return nil, fault.New(fault.Unsupported, "the name mapping in %s cannot be read", source)
	}
	if was := icebergOf(old); was != nil {
		l.manifests.Store(was.manifests.Load())
	}
	if id := m.CurrentSnapshot; id != nil && *id != -1 {
		if l.snapshot = m.find(*id); l.snapshot == nil {
			return nil, fault.New(fault.Corrupt, "%s lacks its current snapshot", source)
		}
	}
	return l.table(s, m.CurrentSchema)
}

func (m *metadata) find(id int64) *snapshot {
	if at := slices.IndexFunc(m.Snapshots, func(s *snapshot) bool { return s != nil && s.ID == id }); at >= 0 {
		return m.Snapshots[at]
	}
	return nil
}

func (m *metadata) spec(id int32) ([]iceberg.PartitionField, bool) {
	at := slices.IndexFunc(m.Specs, func(s spec) bool { return s.ID == id })
	if at < 0 {
		return nil, false
	}
	return m.Specs[at].Fields, true
}

// table completes the layout with a table that has one of its schemas.
func (l *icebergLayout) table(s *slot, schemaID int) (*Table, error) {
	t := newTable(s, "ICEBERG", l.metadata.Location)
	l.Table, t.layout, t.Schema.Comment = t, l, l.Properties["comment"]
	at := slices.IndexFunc(l.Schemas, func(schema *iceberg.Schema) bool { return schema.ID == schemaID })
	if at < 0 || l.Version < 1 || l.Version > lastFormatVersion {
		return nil, t.unsupported("its metadata has no schema, or the format version %d, which is not supported", l.Version)
	}
	for _, column := range l.Schemas[at].Fields() {
		t.addColumn(column.Name, column.Doc, l.fieldOf(column, l.mapping))
	}
	fields, _ := l.spec(l.DefaultSpec)
	for _, by := range fields {
		if name, _ := l.Schemas[at].FindColumnName(by.SourceID()); by.Transform.String() == "identity" {
			t.PartitionBy = append(t.PartitionBy, name)
		} else if by.Transform.String() != "void" {
			t.PartitionBy = append(t.PartitionBy, fmt.Sprintf("%s(%s)", by.Transform, name))
		}
	}
	return t, nil
}

// At returns the table as of a snapshot, a branch, a tag or a time.
func (t *Table) At(at plan.Version) (*Table, error) {
	l := icebergOf(t)
	if l == nil {
		return nil, fault.New(fault.Unsupported, "AS OF is supported only on an Iceberg table, which %s is not", t)
	}
	id, err := strconv.ParseInt(at.Name, 10, 64)
	ref, named := l.Refs[at.Name]
	if named {
		id, err = ref.ID, nil
	}
	for _, logged := range l.Log {
		if at.Name == "" && logged.Time <= at.Time.UnixMilli() {
			id, err = logged.ID, nil
		}
	}
	found := l.find(id)
	if err != nil || found == nil {
		return nil, fault.New(fault.Invalid, "%s has no snapshot as of %s", t, cmp.Or(at.Name, at.Time.UTC().Format("2006-01-02 15:04:05.999 MST")))
	}
	schemaID := l.CurrentSchema
	if found.Schema != nil && ref.Type != "branch" {
		schemaID = *found.Schema
	}
	// A branch has the table's columns, and so is not what its snapshot alone is.
	if last := l.past.Load(); last != nil && icebergOf(last).snapshot == found && !named {
		return last, nil
	}
	earlier := &icebergLayout{metadata: l.metadata, snapshot: found, mapping: l.mapping, access: l.access}
	earlier.manifests.Store(l.manifests.Load())
	past, err := earlier.table(t.slot, schemaID)
	if !named {
		l.past.Store(past)
	}
	return past, err
}
