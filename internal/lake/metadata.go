package lake

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"
	"uuid"

	"github.com/apache/iceberg-go"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/store/txn"
)

const formatVersion = 2

// The properties of an Iceberg table that say what its reader sees.
const (
	commitProperty     = "freshet.commit"
	partitionsProperty = "freshet.partitions"
)

// Published reports whether other engines can read a table.
func Published(t *txn.Table) bool { return t.Lake != nil && t.Lake.Metadata.Key != "" }

// Metadata returns the address and the content of a published table's Iceberg metadata.
func (l *Lake) Metadata(ctx context.Context, t *txn.Table) (url string, content []byte, err error) {
	v := l.volume(t.Schema.Volume())
	content, err = l.tail(ctx, v, t.Lake.Metadata)
	return v.urlOf(t.Lake.Metadata.Key), content, err
}

// tableMetadata is Iceberg's. The library's own comes with its query engine, which would add half to an idle server's memory.
type tableMetadata struct {
	FormatVersion int    `json:"format-version"`
	UUID          string `json:"table-uuid"`
	Location      string `json:"location"`
	Sequence      int64  `json:"last-sequence-number"`
	Updated       int64  `json:"last-updated-ms"`
	LastColumn    int    `json:"last-column-id"`
	// The last of the Schemas and of the Snapshots is the current one.
	Schemas         []*iceberg.Schema  `json:"schemas"`
	CurrentSchema   int                `json:"current-schema-id"`
	Snapshots       []snapshot         `json:"snapshots"`
	CurrentSnapshot int64              `json:"current-snapshot-id"`
	Log             []map[string]int64 `json:"snapshot-log"`
	Refs            map[string]any     `json:"refs"`
	Properties      map[string]string  `json:"properties"`

	Specs         json.RawMessage `json:"partition-specs"`
	DefaultSpec   int             `json:"default-spec-id"`
	LastPartition int             `json:"last-partition-id"`
	Orders        json.RawMessage `json:"sort-orders"`
	DefaultOrder  int             `json:"default-sort-order-id"`
}

// snapshot is Iceberg's. Its id is its sequence number.
type snapshot struct {
	ID           int64             `json:"snapshot-id"`
	Parent       *int64            `json:"parent-snapshot-id,omitempty"`
	Sequence     int64             `json:"sequence-number"`
	Time         int64             `json:"timestamp-ms"`
	ManifestList string            `json:"manifest-list"`
	Summary      map[string]string `json:"summary"`
	Schema       int               `json:"schema-id"`
}

// writeMetadata describes the next state to Iceberg. It adds a snapshot if changed is set, and expires those that have been replaced for long enough.
func (p *publication) writeMetadata(ctx context.Context, changed bool) error {
	m := &tableMetadata{
		FormatVersion: formatVersion, UUID: uuid.New().String(), LastPartition: iceberg.PartitionDataIDStart - 1,
		Specs: []byte(`[{"spec-id":0,"fields":[]}]`), Orders: []byte(`[{"order-id":0,"fields":[]}]`),
	}
	if Published(p.table) {
		_, content, err := p.Metadata(ctx, p.table)
		if err = cmp.Or(err, json.Unmarshal(content, m)); err != nil {
			return err
		}
	}
	if m.Updated = max(m.Updated, time.Now().UnixMilli()); changed {
		if err := p.addSnapshot(ctx, m); err != nil {
			return err
		}
	}
	for len(m.Snapshots) > 1 && hasExpired(p.table.Schema, m.Snapshots[1].Time, p.now) {
		m.Snapshots, m.Log = m.Snapshots[1:], m.Log[1:]
	}
	p.next.Retired = slices.DeleteFunc(p.next.Retired, func(r catalog.Retired) bool { return hasExpired(p.table.Schema, r.Time, p.now) })
	m.Location = p.volume.urlOf(strings.TrimSuffix(p.folder, "/"))
	m.Properties = map[string]string{commitProperty: strconv.FormatUint(p.next.Commit, 10), partitionsProperty: p.shown()}
	content, err := json.Marshal(m)
	if err == nil {
		p.next.Metadata, err = p.putBytes(ctx, p.volume, p.folder+rand.Text()+".metadata.json", content, len(content))
	}
	return err
}

// hasExpired reports whether the snapshots that were replaced by a time, in milliseconds, need not be kept any more.
func hasExpired(schema *catalog.Table, replaced int64, now time.Time) bool {
	retention, _ := schema.Period(catalog.LakeRetention, "1 HOUR") // it was checked when it was set
	return retention.After(time.UnixMilli(replaced)).Before(now)
}

// shown names the partitions that a reader sees.
func (p *publication) shown() string {
	if p.next.Whole {
		return "*"
	}
	var names []string
	for key, cold := range p.next.Placed {
		if cold {
			names = append(names, p.partitions.Name(key))
		}
	}
	slices.Sort(names)
	return strings.Join(names, ",")
}

func (p *publication) addSnapshot(ctx context.Context, m *tableMetadata) error {
	if m.Schemas == nil || !m.Schemas[m.CurrentSchema].Equals(p.schema) {
		p.schema.ID, m.CurrentSchema, m.LastColumn = len(m.Schemas), len(m.Schemas), max(m.LastColumn, p.schema.HighestFieldID())
		m.Schemas = append(m.Schemas, p.schema)
	}
	next := snapshot{ID: m.Sequence + 1, Sequence: m.Sequence + 1, Time: m.Updated, Schema: m.CurrentSchema}
	if m.Snapshots != nil {
		next.Parent = new(m.CurrentSnapshot)
		p.next.Retired = append(p.next.Retired, catalog.Retired{Keys: append(slices.Concat(p.retired, p.next.Manifests), p.next.Metadata.Key), Time: next.Time})
	}
	err := p.writeManifests(ctx, m.Schemas[m.CurrentSchema], &next)
	m.Snapshots, m.Log = append(m.Snapshots, next), append(m.Log, map[string]int64{"snapshot-id": next.ID, "timestamp-ms": next.Time})
	m.Sequence, m.CurrentSnapshot, m.Refs = next.Sequence, next.ID, map[string]any{"main": map[string]any{"snapshot-id": next.ID, "type": "branch"}}
	return err
}
