package txn

import (
	"errors"
	"time"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/store/commitlog"
	"github.com/freshetdb/freshet/internal/store/rows"
	"github.com/freshetdb/freshet/internal/types"
)

const (
	// groupBytes is the size at which a group takes no more records.
	groupBytes = 1 << 20
	// Writers that each wait for their last commit fall into two crowds, which take
	// turns to sync. While at least minCrowd are at work, a group waits up to linger
	// for all of them, and so halves the syncs. A lone writer never waits.
	minCrowd = 4
	linger   = 500 * time.Microsecond
)

// request is a commit that waits for the sequencer.
type request struct {
	record commitlog.Record
	// snapshot is the commit at which the record's before images were read.
	snapshot uint64
	// blind requests do not depend on what they overwrite, and so cannot conflict.
	blind bool
	// rules has, for each write, the Rules of the schema that it was checked against.
	rules []int
	done  chan error
}

func (s *Store) submit(r *request) error {
	r.done = make(chan error, 1)
	s.requests <- r
	if crowd := s.awaited.Load(); crowd > 0 && int64(len(s.requests)) >= crowd && s.awaited.CompareAndSwap(crowd, 0) {
		s.gathered <- struct{}{}
	}
	return <-r.done
}

// Define commits a change to the catalog. It fails with a Conflict if the change does not apply to the latest one.
func (s *Store) Define(change *catalog.Change) error {
	defer s.wakeCompactor()
	return s.submit(&request{record: commitlog.Record{Definition: change}})
}

// Stage creates a table in the bin, and gives the entry and its table their id.
func (s *Store) Stage(entry *catalog.Binned) error {
	r := &request{record: commitlog.Record{Definition: &catalog.Change{Stage: entry}}}
	err := s.submit(r)
	if err == nil {
		entry.ID, entry.Table.ID = catalog.ID(r.record.Commit), catalog.ID(r.record.Commit)
	}
	return err
}

// group is the commits that share one sync.
//
// The sequencer, one goroutine, takes every waiting request through four steps:
//  1. Check it against the latest snapshot and the requests before it in the group,
//     and give it its commit number and row ids.
//  2. Append the group's records to the log, which syncs.
//  3. Apply them, and publish one snapshot that shows them all.
//  4. Acknowledge them.
//
// Nothing but the group changes before step 3, so a failed append needs no undoing.
type group struct {
	requests []*request
	records  []*commitlog.Record
	encoded  [][]byte
	buffer   []byte
	prober   rows.Prober
	// written and removed are what the admitted requests do, by key and, without keys, by id.
	written map[string]commitlog.Image
	removed map[rowName]bool
	// noted counts the requests that are in those maps. The last one of a group need not be.
	noted int
	// locking is set if one of them has locks, and roomy once the disk is known to have room.
	locking, roomy bool
	// time is that of the last record.
	time int64

	// crowd is how many writers were at work during the last sync.
	crowd int
}

type rowName struct {
	table catalog.ID
	id    int64
}

func (s *Store) sequence() {
	g := &group{written: map[string]commitlog.Image{}, removed: map[rowName]bool{}}
	timer := time.NewTimer(linger)
	for r := range s.requests {
		s.gather(g, r)
		if s.commitGroup(g); g.crowd >= minCrowd {
			s.awaitCrowd(g.crowd, timer)
		}
		g.crowd = 0
	}
}

// awaitCrowd lingers until so many requests wait. Only the last of them wakes it, as a wake costs about as much as a write.
func (s *Store) awaitCrowd(crowd int, timer *time.Timer) {
	if s.awaited.Store(int64(crowd)); len(s.requests) < crowd {
		timer.Reset(linger)
		defer timer.Stop()
		select {
		case <-s.gathered:
			return
		case <-timer.C:
		}
	}
	if s.awaited.Swap(0) == 0 {
		<-s.gathered
	}
}

// gather admits a request and those that wait behind it.
func (s *Store) gather(g *group, r *request) {
	for ; ; r = <-s.requests {
		alone := r.record.Alone()
		if alone {
			s.commitGroup(g)
		}
		if err := s.admit(g, r); err != nil {
			r.done <- err
		}
		if alone || len(g.buffer) >= groupBytes || len(s.requests) == 0 {
			return
		}
	}
}

func (s *Store) admit(g *group, r *request) error {
	if err := s.Health(); err != nil {
		return err
	} else if !s.Leads() {
		return commitlog.ErrDeposed
	}
	latest, record := s.current.Load(), &r.record
	// What frees room must go on while there is none.
	if len(record.Writes) > 0 && record.Writes[0].Upkeep == nil {
		if !g.roomy {
			if err := s.CheckRoom(); err != nil {
				return err
			}
		}
		g.roomy = true
	}
	// Times must be in the order of commits, even if the clock is set back.
	g.time = max(g.time, latest.Time, time.Now().UnixMicro())
	record.Commit, record.Time = latest.Commit+uint64(len(g.records))+1, g.time
	if record.Definition != nil {
		if _, err := latest.Catalog.Apply(record.Definition, catalog.ID(record.Commit)); err != nil {
			return fault.New(fault.Conflict, "%v", err)
		}
	}
	if g.note(); record.Marks != nil {
		if err := g.checkMarks(record.Marks, latest); err != nil {
			return err
		}
	}
	for i := range record.Writes {
		if err := g.resolve(r, i, latest); err != nil {
			return err
		}
	}
	start := len(g.buffer)
	g.buffer = record.Append(g.buffer)
	g.requests, g.records, g.encoded = append(g.requests, r), append(g.records, record), append(g.encoded, g.buffer[start:])
	return nil
}

func (g *group) note() {
	for ; g.noted < len(g.records); g.noted++ {
		for _, mark := range g.records[g.noted].Marks {
			g.written[rows.MarkKey(mark.Key)] = commitlog.Image{Row: types.Packed(mark.Value)}
		}
		for _, write := range g.records[g.noted].Writes {
			for i := range write.Changes {
				if change := &write.Changes[i]; change.Key != "" {
					g.written[change.Key] = change.Outcome()
				} else if change.Before.Row != "" {
					g.removed[rowName{write.Table, change.Before.ID}] = true
				}
			}
		}
	}
}

func conflictOn(table *catalog.Table) error {
	return fault.New(fault.Conflict, "another transaction changed the same rows of '%s' first; try restarting transaction", table.Name)
}

// resolve checks that each before image is still current, and numbers the new rows.
func (g *group) resolve(r *request, index int, latest *Snapshot) error {
	write := &r.record.Writes[index]
	table := latest.Table(write.Table)
	if table == nil || table.Schema.Rules != r.rules[index] {
		return catalog.ErrChanged
	}
	if !r.blind && g.clashesWithLocks(write, table, r.snapshot) {
		return conflictOn(table.Schema)
	}
	write.Number, g.locking = table.lastNumber.Load(), g.locking || write.Locked.Len() > 0
	for i := range write.Changes {
		change := &write.Changes[i]
		current, err := g.current(change, table, r.snapshot, latest)
		if err != nil {
			return err
		}
		// The mark of a deleted key is removed only once every open snapshot has seen it.
		if swept := current.ID == 0 && change.Before.Row == ""; !swept && (current.ID != change.Before.ID || (current.Row == "") != (change.Before.Row == "")) {
			if !r.blind {
				return conflictOn(table.Schema)
			}
			change.Before = current
		}
		if change.After.Row != "" {
			change.After.ID = table.lastID.Add(1)
		}
	}
	return nil
}

// current returns the image that a change would replace now. It reads the row store only if it must.
func (g *group) current(change *commitlog.Change, table *Table, snapshot uint64, latest *Snapshot) (commitlog.Image, error) {
	before := change.Before
	if change.Key == "" {
		if !table.Visible.Contains(before.ID) || g.removed[rowName{table.Schema.ID, before.ID}] {
			return commitlog.Image{}, nil
		}
		return before, nil
	}
	if written, ok := g.written[change.Key]; ok {
		return written, nil
	}
	if table.Commit <= snapshot || table.Visible.Contains(before.ID) {
		return before, nil
	}
	return g.prober.Get(latest.rows, change.Key)
}

func (s *Store) commitGroup(g *group) {
	if len(g.records) == 0 {
		g.roomy = false
		return
	}
	if s.Shared != nil {
		applied := make(chan struct{})
		defer close(applied)
		s.appending.Store(&applied)
	}
	err := s.log.Append(g.records[0].Commit, g.encoded)
	if errors.Is(err, commitlog.ErrUnknown) || errors.Is(err, commitlog.ErrDeposed) {
		err = s.fail(err)
	} else if err != nil {
		err = fault.OfDisk(err)
	} else {
		s.loggedBytes.Add(int64(len(g.buffer)))
		if err = s.apply(g.records, 0); err != nil {
			err = s.fail(err)
		}
	}
	if !g.records[0].Alone() {
		s.Engine.Yield(time.UnixMicro(g.time))
	}
	g.crowd = len(g.requests) + len(s.requests)
	for _, r := range g.requests {
		r.done <- err
	}
	g.reset()
}

func (g *group) reset() {
	if cap(g.buffer) > 2*groupBytes {
		*g = group{written: map[string]commitlog.Image{}, removed: map[rowName]bool{}}
	}
	g.locking, g.roomy = false, false
	clear(g.written)
	clear(g.removed)
	clear(g.requests)
	clear(g.records)
	g.requests, g.records, g.encoded, g.buffer, g.noted = g.requests[:0], g.records[:0], g.encoded[:0], g.buffer[:0], 0
}
