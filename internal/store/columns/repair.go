package columns

import (
	"errors"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/store/commitlog"
)

// Replayer passes visit, in batches, the rows that the commits in (after, through] added to a table.
type Replayer func(table catalog.ID, after, through uint64, visit func([]commitlog.Image) error) error

// spoils reports whether a failure to insert may have left something behind.
func spoils(err error) bool {
	return errors.Is(err, engine.ErrRevertedCommit) || fault.Is(err, fault.Internal)
}

// repair follows a checkpoint or a commit that ran out of memory or room, after which the executor cannot go on with the file. It opens that
// again as the last checkpoint left it, and appends the later rows from the log. Queries get the new name only once all are there.
func (s *Segment) repair() error {
	again := &Segment{store: s.store, name: s.name, schema: s.schema, present: map[string]bool{}}
	again.repairs.Store(s.repairs.Load() + 1)
	err := errors.Join(s.detach(), again.detach())
	if err == nil && s.Durable() {
		err = again.open()
	} else if err == nil {
		err = again.create()
	}
	if err == nil {
		err = s.store.replay(s.schema.ID, max(s.settled, again.applied), s.applied, again.append)
	}
	if err == nil {
		s.repairs.Add(1)
		s.lost.Store(false)
	}
	return err
}
