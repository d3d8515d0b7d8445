package rows

import (
	"encoding/binary"
	"math"

	"github.com/freshetdb/freshet/internal/catalog"
)

// A table's history is a list of entries, each under the last commit that it tells of.
func historyKey(table catalog.ID, commit uint64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(append(make([]byte, 0, 18), 0, 'h'), uint64(table)), commit)
}

// Remember adds an entry to a table's history.
func (b *Batch) Remember(table catalog.ID, commit uint64, entry []byte) {
	_ = b.batch.Set(historyKey(table, commit), entry, nil)
}

// Forget removes the entries of the commits in (after, through].
func (b *Batch) Forget(table catalog.ID, after, through uint64) {
	_ = b.batch.DeleteRange(historyKey(table, after+1), historyKey(table, through+1), nil)
}

// History passes a table's entries after a commit to visit, until it returns false. They come oldest first, or else newest first.
func (v View) History(table catalog.ID, after uint64, oldestFirst bool, visit func(entry []byte) bool) error {
	return v.each(Span{historyKey(table, after+1), historyKey(table, math.MaxUint64)}, !oldestFirst, func(_, entry []byte) bool { return visit(entry) })
}
