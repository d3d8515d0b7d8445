package catalog

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/rowid"
)

// Lake is what a table has in the lake. It is never modified. It names partitions by keys, which a rename leaves as they are.
type Lake struct {
	// Placed is true for a partition that is to be cold, and false for one that was moved to the hot tier and is to stay.
	Placed map[string]bool `json:"placed,omitempty"`
	// Whole is set if the hot partitions are published too.
	Whole bool `json:"whole,omitempty"`

	// Metadata is Iceberg's, and has no Key before the first publish. That read the table at Commit and Time, under a Version of its schema.
	Metadata LakeObject `json:"metadata,omitzero"`
	Moment
	Version int `json:"version,omitempty"`
	// Address is the one that its volume had then, under which Iceberg names the files.
	Address string `json:"address,omitempty"`
	// Files and Manifests make up the current Iceberg snapshot.
	Files     []*LakeFile `json:"files,omitempty"`
	Manifests []string    `json:"manifests,omitempty"`
	// Published has the ids in Files. Cold has those that are read from the lake: the ids of the cold Files, and of Former.
	Published rowid.Set `json:"published"`
	Cold      rowid.Set `json:"cold"`
	Former    []Former  `json:"former,omitempty"`
	Retired   []Retired `json:"retired,omitempty"`
}

// LakeObject is a file under the table's storage volume. Sum is the CRC-32C of its last Tail bytes.
type LakeObject struct {
	Key  string `json:"key"`
	Size int64  `json:"size"`
	Tail int64  `json:"tail"`
	Sum  uint32 `json:"sum"`
}

// LakeFile is a Parquet file with rows of one partition. Its Tail is its footer.
type LakeFile struct {
	LakeObject
	Partition string `json:"partition"`
	// Cold is set if the rows are read from it, and not from the hot tier.
	Cold bool `json:"cold,omitempty"`
	// Its rows have ids in [FirstID, EndID).
	Rows    int64 `json:"rows"`
	FirstID int64 `json:"firstId"`
	EndID   int64 `json:"endId"`
	// Columns has the ids of the columns that follow the row id, and Names the CRC-32 of each one's name.
	Columns []int    `json:"columns"`
	Names   []uint32 `json:"names"`
	// Sums has a CRC-32C for each column of each row group, the row id first.
	Sums []uint32 `json:"sums"`
	// Least and Most are packed rows that bound each column, or have NULL. Nulls counts by column id, where that is known.
	Least []byte        `json:"least"`
	Most  []byte        `json:"most"`
	Nulls map[int]int64 `json:"nulls"`
	// Sequence is that of the Iceberg snapshot which added it.
	Sequence int64 `json:"sequence"`
}

// Former is files that were rewritten. They alone hold some versions, which no commit from Until on shows.
type Former struct {
	Files []*LakeFile `json:"files"`
	IDs   rowid.Set   `json:"ids"`
	Until uint64      `json:"until"`
}

// Retired is what only the Iceberg snapshots before some time need. That is in milliseconds since 1970.
type Retired struct {
	Keys []string `json:"keys"`
	Time int64    `json:"time"`
}

// Clone returns a copy whose lists and placements may be changed. That of nil is empty.
func (l *Lake) Clone() *Lake {
	clone := *cmp.Or(l, &Lake{})
	placed := map[string]bool{}
	maps.Copy(placed, clone.Placed)
	clone.Placed, clone.Files, clone.Former, clone.Retired = placed, slices.Clone(clone.Files), slices.Clone(clone.Former), slices.Clone(clone.Retired)
	return &clone
}

// DataFiles lists the current and the former ones.
func (l *Lake) DataFiles() []*LakeFile {
	files := slices.Clone(l.Files)
	for _, former := range l.Former {
		files = append(files, former.Files...)
	}
	return files
}

// Keys lists every object that must stay.
func (l *Lake) Keys() []string {
	keys := append(slices.Clone(l.Manifests), l.Metadata.Key)
	for _, file := range l.DataFiles() {
		keys = append(keys, file.Key)
	}
	for _, retired := range l.Retired {
		keys = append(keys, retired.Keys...)
	}
	return keys
}

// The properties of a table that are about the lake.
const (
	StorageVolume = "storage_volume"
	Cooldown      = "storage_cooldown_ttl"
	SyncInterval  = "lake_sync_interval"
	LakeRetention = "lake_snapshot_retention"
)

// Period is a length of time. The zero value is that of a property which is not set.
type Period struct {
	Set    bool
	Months int
	Time   time.Duration
}

// After returns the end of the period that starts at a time.
func (p Period) After(start time.Time) time.Time { return start.AddDate(0, p.Months, 0).Add(p.Time) }

const longestPeriod = 3660 * 24 * time.Hour

var periodUnits = map[string]Period{
	"SECOND": {Time: time.Second}, "MINUTE": {Time: time.Minute}, "HOUR": {Time: time.Hour}, "DAY": {Time: 24 * time.Hour},
	"WEEK": {Time: 7 * 24 * time.Hour}, "MONTH": {Months: 1}, "YEAR": {Months: 12},
}

// Period reads a property that is a length of time.
func (t *Table) Period(property, absent string) (Period, error) {
	text := cmp.Or(t.Properties[property], absent)
	if words := strings.Fields(strings.ToUpper(text)); text == "" {
		return Period{}, nil
	} else if len(words) == 2 {
		n, err := strconv.ParseUint(words[0], 10, 31)
		unit, known := periodUnits[strings.TrimSuffix(words[1], "S")]
		if err == nil && known && time.Duration(n) <= longestPeriod/max(unit.Time, time.Duration(unit.Months)*30*24*time.Hour) {
			return Period{true, int(n) * unit.Months, time.Duration(n) * unit.Time}, nil
		}
	}
	return Period{}, fault.New(fault.Invalid, "%s must be a number and SECOND, MINUTE, HOUR, DAY, WEEK, MONTH or YEAR, of at most ten years; it is %.40q", property, text)
}
