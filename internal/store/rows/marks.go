package rows

import (
	"strings"

	"github.com/freshetdb/freshet/internal/store/commitlog"
	"github.com/freshetdb/freshet/internal/types"
)

// MarkKey returns the key under which Get finds a mark, as a row.
func MarkKey(key string) string { return "\x00m" + key }

// Mark sets or removes a mark.
func (b *Batch) Mark(mark commitlog.Mark) {
	if strings.HasPrefix(mark.Key, commitlog.Passing) {
		return
	} else if mark.Value == "" {
		_ = b.batch.Delete([]byte(MarkKey(mark.Key)), nil)
	} else {
		b.Put(&commitlog.Change{Key: MarkKey(mark.Key), After: commitlog.Image{Row: types.Packed(mark.Value)}})
	}
}

// Marks passes visit the marks whose keys have a prefix and are not before first, in order, until it returns false.
func (v View) Marks(prefix, first string, visit func(key, value string) bool) error {
	return v.each(Span{[]byte(MarkKey(max(prefix, first))), []byte(MarkKey(prefix + "\xff"))}, false, func(key, value []byte) bool {
		return visit(string(key[len(MarkKey("")):]), string(imageOf(value).Row))
	})
}
