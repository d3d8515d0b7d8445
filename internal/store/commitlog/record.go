package commitlog

import (
	"encoding/binary"
	"encoding/json"
	"slices"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/rowid"
	"github.com/freshetdb/freshet/internal/types"
)

// Record is one commit. It holds only evaluated values, so applying it cannot fail on data.
type Record struct {
	Commit uint64
	// Time is in microseconds since 1970.
	Time int64
	// Definition takes effect after the writes.
	Definition *catalog.Change
	Writes     []Write
	Marks      []Mark
}

// Mark is a note that commits with rows, such as a load's label or a topic's offsets. An empty Value removes it.
type Mark struct {
	Key, Value string
	// Taken, if set, is the commit's failure if the key has a value already. It is not stored.
	Taken error
}

// Passing starts the key of a mark that is only for who follows the log, and that no store keeps.
const Passing = "!"

// Alone reports whether the record is more than row changes, and so is applied by itself.
func (r *Record) Alone() bool {
	return r.Definition != nil || slices.ContainsFunc(r.Writes, func(w Write) bool { return w.Load != nil || w.Upkeep != nil })
}

// Write is what a commit does to one table: row changes, a load or upkeep.
type Write struct {
	Table   catalog.ID
	Changes []Change
	Load    *Load
	Upkeep  *Upkeep
	// Number is the highest that the table's AUTO_INCREMENT has given or been given.
	Number int64
	// Locked are rows that count as changed for the transactions that were open at the commit. No restart leaves one, so it is not stored.
	Locked rowid.Set
}

// Files returns the segment, if any, and the row store's files that the write brings.
func (w *Write) Files() (segment string, staged []string) {
	if w.Load != nil {
		return w.Load.Segment, slices.Concat(w.Load.Files...)
	} else if w.Upkeep != nil {
		return w.Upkeep.Segment, w.Upkeep.Files
	}
	return "", nil
}

// Image is one version of a row. Ids count from 1.
type Image struct {
	ID  int64
	Row types.Packed
}

// Change inserts, replaces or deletes a row. An image without a Row is absent.
type Change struct {
	// Key is the row's key in the row store; empty in a table without keys.
	Key           string
	Before, After Image
}

// Outcome returns what the change leaves under its key: the new image or, after
// a delete, the old id without a row.
func (c *Change) Outcome() Image {
	if c.After.Row == "" {
		return Image{ID: c.Before.ID}
	}
	return c.After
}

// Load is a write too large for a record. Its files are durable before the record is.
type Load struct {
	// Segment names the column file that holds the new rows, if there are any.
	Segment string `json:"segment,omitempty"`
	// Stored counts the segment's rows, those that the load itself superseded too.
	Stored int64 `json:"stored,omitempty"`
	// EndID is above the id of every one of them.
	EndID int64 `json:"endId,omitempty"`
	// Added and Removed are the ids that become visible and hidden.
	Added   rowid.Set `json:"added"`
	Removed rowid.Set `json:"removed"`
	// Files are for the row store, which takes each list at once and the lists in order.
	Files [][]string `json:"files,omitempty"`
}

// Upkeep is one of the steps that change how a table is stored, and none of its rows.
type Upkeep struct {
	// Horizon ends the history that is forgotten. Died is what any step adds to the dead versions.
	Horizon catalog.Moment `json:"horizon,omitzero"`
	Died    int64          `json:"died,omitempty"`
	// Roll sends row changes to a new segment.
	Roll bool `json:"roll,omitempty"`
	// Replaces names segments that go. Segment, if any, is durable and has their rows, less Dropped dead ones.
	Replaces []string `json:"replaces,omitempty"`
	Segment  string   `json:"segment,omitempty"`
	Dropped  int64    `json:"dropped,omitempty"`
	Global   bool     `json:"global,omitempty"`
	// Lake is the table's new state there. With it, Segment and Files have rows that come back, which count as fewer than none Dropped.
	Lake  *catalog.Lake `json:"lake,omitempty"`
	Files []string      `json:"files,omitempty"`
	// Purged says for how many of the versions that ever went cold the row store has been purged.
	Purged int64 `json:"purged,omitempty"`
}

// Append appends the record's stored form.
func (r *Record) Append(dst []byte) []byte {
	dst = binary.AppendUvarint(binary.AppendUvarint(dst, r.Commit), uint64(r.Time))
	dst = binary.AppendUvarint(appendJSON(dst, r.Definition), uint64(len(r.Writes)))
	for _, write := range r.Writes {
		dst = appendJSON(appendJSON(binary.AppendUvarint(dst, uint64(write.Table)), write.Load), write.Upkeep)
		dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(write.Number)), uint64(len(write.Changes)))
		for _, change := range write.Changes {
			dst = appendImage(appendImage(appendText(dst, change.Key), change.Before), change.After)
		}
	}
	for _, mark := range r.Marks {
		dst = appendText(appendText(dst, mark.Key), mark.Value)
	}
	return dst
}

func appendText(dst []byte, text string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

func appendImage(dst []byte, image Image) []byte {
	return appendText(binary.AppendUvarint(dst, uint64(image.ID)), string(image.Row))
}

func appendJSON[T any](dst []byte, value *T) []byte {
	if value == nil {
		return appendText(dst, "")
	}
	text, err := json.Marshal(value)
	if err != nil {
		panic(err) // these types hold nothing that JSON cannot
	}
	return appendText(dst, string(text))
}

var errMalformed = fault.New(fault.Corrupt, "a commit record is malformed")

// Decode reads what Append wrote.
func Decode(data []byte) (*Record, error) {
	d := &decoder{data: data}
	r := &Record{Commit: d.number(), Time: int64(d.number()), Definition: decodeJSON[catalog.Change](d)}
	for writes := d.number(); writes > 0 && !d.failed; writes-- {
		write := Write{Table: catalog.ID(d.number()), Load: decodeJSON[Load](d), Upkeep: decodeJSON[Upkeep](d), Number: int64(d.number())}
		for changes := d.number(); changes > 0 && !d.failed; changes-- {
			write.Changes = append(write.Changes, Change{Key: string(d.bytes()), Before: d.image(), After: d.image()})
		}
		r.Writes = append(r.Writes, write)
	}
	for len(d.data) > 0 && !d.failed {
		r.Marks = append(r.Marks, Mark{Key: string(d.bytes()), Value: string(d.bytes())})
	}
	if d.failed {
		return nil, errMalformed
	}
	return r, nil
}

type decoder struct {
	data   []byte
	failed bool
}

func (d *decoder) number() uint64 {
	n, size := binary.Uvarint(d.data)
	if size <= 0 {
		d.failed = true
		return 0
	}
	d.data = d.data[size:]
	return n
}

func (d *decoder) bytes() []byte {
	length := d.number()
	if length > uint64(len(d.data)) {
		d.failed = true
		return nil
	}
	content := d.data[:length]
	d.data = d.data[length:]
	return content
}

func (d *decoder) image() Image { return Image{ID: int64(d.number()), Row: types.Packed(d.bytes())} }

func decodeJSON[T any](d *decoder) *T {
	text := d.bytes()
	if len(text) == 0 {
		return nil
	}
	value := new(T)
	if json.Unmarshal(text, value) != nil {
		d.failed = true
	}
	return value
}
