package txn

import (
	"cmp"
	"slices"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/store/commitlog"
	"github.com/freshetdb/freshet/internal/store/rows"
)

// Mark adds a mark to the writes to a table. It commits, or is rolled back, with them.
func (t *Transaction) Mark(id catalog.ID, marks ...commitlog.Mark) {
	w := t.writer(id)
	w.marks = append(slices.Clip(w.marks), marks...)
}

// Mark commits marks alone.
func (s *Store) Mark(marks ...commitlog.Mark) error {
	return s.submit(&request{record: commitlog.Record{Marks: marks}})
}

// Marked returns the latest value of a mark; "" if it has none.
func (s *Store) Marked(key string) (string, error) {
	snapshot := s.Snapshot()
	defer snapshot.Release()
	image, err := snapshot.rows.Get(rows.MarkKey(key))
	return string(image.Row), err
}

// Marks passes visit the latest marks whose keys have a prefix and are not before first, in order, until it returns false.
func (s *Store) Marks(prefix, first string, visit func(key, value string) bool) error {
	snapshot := s.Snapshot()
	defer snapshot.Release()
	return snapshot.rows.Marks(prefix, first, visit)
}

// Marks is the store's, at the snapshot.
func (s *Snapshot) Marks(prefix string, visit func(key, value string) bool) error {
	return s.rows.Marks(prefix, "", visit)
}

// checkMarks fails if a mark that must be new is not.
func (g *group) checkMarks(marks []commitlog.Mark, latest *Snapshot) (err error) {
	for i, mark := range marks {
		if mark.Taken == nil {
			continue
		}
		image, inGroup := g.written[rows.MarkKey(mark.Key)]
		if !inGroup {
			image, err = latest.rows.Get(rows.MarkKey(mark.Key))
		}
		if err != nil || image.Row != "" || slices.ContainsFunc(marks[:i], func(other commitlog.Mark) bool { return other.Key == mark.Key }) {
			return cmp.Or(err, mark.Taken)
		}
	}
	return nil
}
