package load

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/replica"
	"github.com/freshetdb/freshet/internal/store/commitlog"
	"github.com/freshetdb/freshet/internal/store/disk"
	"github.com/freshetdb/freshet/internal/store/txn"
)

// The states of a label. Only Prepared and Visible outlast a restart.
const (
	Unknown  = "UNKNOWN"
	Open     = "PREPARE"
	Prepared = "PREPARED"
	Visible  = "VISIBLE"
	Aborted  = "ABORTED"
)

const (
	labelRetention = 3 * 24 * time.Hour
	maxOpen        = 4096
	keptOutcomes   = 1000

	labelPrefix, preparedPrefix = "l", "p"
	// Folder is that of the spools in a data directory.
	Folder = "loads"
)

// Label names a load within its database.
type Label struct {
	Database catalog.ID `json:"database"`
	Name     string     `json:"name"`
}

var labelName = regexp.MustCompile(`^[-\w:.]{1,256}$`)

// Check fails unless the label's name is of the form that clients can send back.
func (l Label) Check() error {
	if !labelName.MatchString(l.Name) {
		return fault.New(fault.Invalid, "a label must have from 1 to 256 letters, digits, underscores, hyphens, colons and points")
	}
	return nil
}

func (l Label) key(prefix string) string {
	return prefix + strconv.FormatUint(uint64(l.Database), 10) + "/" + l.Name
}

// Taken is the refusal of a second load under the label.
func (l Label) Taken() error {
	return fault.New(fault.LabelTaken, "Label [%s] has already been used.", l.Name)
}

// Mark returns what commits with a load, and fails it if the label has been used.
func (l Label) Mark() commitlog.Mark {
	return commitlog.Mark{Key: l.key(labelPrefix), Value: strconv.FormatInt(time.Now().Unix(), 10), Taken: l.Taken()}
}

// Transaction is a load from when its label is claimed until it has committed or is given up.
type Transaction struct {
	Label
	ID int64 `json:"id"`
	// Owner is the id of the user who began it.
	Owner uint64       `json:"owner"`
	Table catalog.Name `json:"table"`
	// Options are those of its first part, by their names in Stream Load.
	Options  map[string]string `json:"options"`
	Parts    []Spool           `json:"parts"`
	Deadline time.Time         `json:"deadline"`
	// Idle, if set, is how long it may go without a call.
	Idle   time.Duration `json:"-"`
	Report Report        `json:"-"`

	// The ledger's mutex guards these. busy is set while a call has the transaction.
	prepared, busy bool
	restored       bool
	used           time.Time
}

// Prepared reports, to the call that has the transaction, whether it outlasts a restart.
func (t *Transaction) Prepared() bool { return t.prepared }

// Marks returns what commits with the transaction's rows.
func (t *Transaction) Marks() []commitlog.Mark {
	if t.prepared {
		return append(t.unprepared(), t.Mark())
	}
	return []commitlog.Mark{t.Mark()}
}

// unprepared returns the marks that undo a Prepare.
func (t *Transaction) unprepared() []commitlog.Mark {
	marks := []commitlog.Mark{{Key: t.key(preparedPrefix)}}
	for _, path := range t.paths() {
		marks = append(marks, commitlog.Mark{Key: replica.KeptPrefix + path})
	}
	return marks
}

// paths returns those of its parts in the data directory.
func (t *Transaction) paths() (paths []string) {
	for _, part := range t.Parts {
		paths = append(paths, Folder+"/"+part.File)
	}
	return paths
}

// Outcome is what became of a load that failed or rejected rows.
type Outcome struct {
	Label
	ID     int64
	Owner  uint64
	Failed bool
	Report Report
}

// Ledger knows the state of each label.
type Ledger struct {
	Spools
	Store *txn.Store
	// Shared, if set, keeps the parts of prepared loads for other servers.
	Shared *replica.Replica

	mutex    sync.Mutex
	open     map[Label]*Transaction
	lastID   int64
	outcomes []Outcome
}

// Restore finds the prepared loads, before the first of any other.
func (l *Ledger) Restore() error {
	snapshot := l.Store.Snapshot()
	defer snapshot.Release()
	l.open = map[Label]*Transaction{}
	prepared, err := preparedIn(snapshot)
	for _, t := range prepared {
		l.open[t.Label] = t
	}
	return err
}

// Sweep deletes the spools of all but the prepared loads. No statement may be running.
func (l *Ledger) Sweep() error {
	snapshot := l.Store.Snapshot()
	defer snapshot.Release()
	paths, err := PreparedFiles(snapshot)
	if err := cmp.Or(err, disk.MakeDir(vfs.Default, l.Dir)); err != nil {
		return err
	}
	slices.Sort(paths)
	entries, err := os.ReadDir(l.Dir)
	for _, entry := range entries {
		if _, kept := slices.BinarySearch(paths, Folder+"/"+entry.Name()); !kept {
			err = errors.Join(err, os.RemoveAll(filepath.Join(l.Dir, entry.Name())))
		}
	}
	return err
}

func preparedIn(snapshot *txn.Snapshot) (all []*Transaction, err error) {
	unread := snapshot.Marks(preparedPrefix, func(_, value string) bool {
		all = append(all, &Transaction{prepared: true, restored: true})
		err = json.Unmarshal([]byte(value), all[len(all)-1])
		return err == nil
	})
	return all, cmp.Or(unread, err)
}

// PreparedFiles returns the paths, in the data directory, of the parts of a snapshot's prepared loads.
func PreparedFiles(snapshot *txn.Snapshot) (paths []string, _ error) {
	all, err := preparedIn(snapshot)
	for _, t := range all {
		paths = append(paths, t.paths()...)
	}
	return paths, err
}

// Gather fetches those of some such parts that an earlier leader has taken.
func (l *Ledger) Gather(ctx context.Context, paths []string) error {
	for i := 0; i < len(paths) && l.Shared != nil; i++ {
		value, err := l.Store.Marked(replica.KeptPrefix + paths[i])
		if value != "" {
			err = l.Shared.Fetch(ctx, value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Begin claims a label, for a transaction that the caller then has. If that fails for another load, it also returns that one's state.
func (l *Ledger) Begin(t *Transaction) (state string, err error) {
	l.mutex.Lock()
	other, full := l.open[t.Label], len(l.open) >= maxOpen
	if other == nil && !full {
		l.lastID = max(l.lastID+1, time.Now().UnixMicro())
		t.ID, t.busy, l.open[t.Label] = l.lastID, true, t
	}
	l.mutex.Unlock()
	if other != nil {
		return Open, t.Taken()
	} else if full {
		return "", fault.New(fault.Busy, "there are already %d open loads", maxOpen)
	}
	// A load lets go of its label only once its commit shows.
	if used, err := l.Store.Marked(t.key(labelPrefix)); err != nil || used != "" {
		l.End(t, false)
		return Visible, cmp.Or(err, t.Taken())
	}
	return "", nil
}

// ErrBusy is the failure of a call on a transaction that another call has.
var ErrBusy = fault.New(fault.Busy, "another call on the transaction is under way")

// Borrow returns the open transaction of a label, if allowed holds for it; otherwise nil. The caller must Return or End it.
func (l *Ledger) Borrow(label Label, allowed func(*Transaction) bool) (*Transaction, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	switch t := l.open[label]; {
	case t == nil || !allowed(t):
		return nil, nil
	case t.busy:
		return nil, ErrBusy
	default:
		t.busy = true
		return t, nil
	}
}

// Return leaves a transaction open for another call.
func (l *Ledger) Return(t *Transaction) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	t.busy, t.used = false, time.Now()
}

// Prepare makes a transaction durable, until a deadline.
func (l *Ledger) Prepare(ctx context.Context, t *Transaction, deadline time.Time) (err error) {
	if t.prepared {
		return nil
	}
	if err := l.keep(t.Parts); err != nil {
		return fault.OfDisk(err)
	}
	var marks []commitlog.Mark
	if l.Shared != nil {
		if marks, err = l.Shared.Keep(ctx, t.paths()); err != nil {
			return err
		}
	}
	t.Deadline, t.Idle = deadline, 0
	value, _ := json.Marshal(t) // nothing in it can fail
	err = l.Store.Mark(append(marks, commitlog.Mark{Key: t.key(preparedPrefix), Value: string(value)})...)
	l.mutex.Lock()
	defer l.mutex.Unlock()
	// After an unknown outcome the spools must stay for the next start.
	t.prepared = err == nil || fault.Is(err, fault.Unavailable)
	return err
}

// Verify fails if a transaction's data has not come whole through a restart.
func (l *Ledger) Verify(ctx context.Context, t *Transaction) error {
	if t.restored {
		return cmp.Or(l.Gather(ctx, t.paths()), l.verify(t.Parts))
	}
	return nil
}

// Abort gives up a transaction. If it fails, the transaction stays.
func (l *Ledger) Abort(t *Transaction) error {
	if t.prepared {
		if err := l.Store.Mark(t.unprepared()...); err != nil {
			l.Return(t)
			return err
		}
	}
	l.End(t, true)
	return nil
}

// End forgets a transaction that has committed or, if it is not prepared, failed.
func (l *Ledger) End(t *Transaction, failed bool) {
	l.Remove(t.Parts...)
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if delete(l.open, t.Label); failed || t.Report.Rejected > 0 {
		l.remember(Outcome{t.Label, t.ID, t.Owner, failed, t.Report})
	}
}

func (l *Ledger) remember(outcome Outcome) {
	if len(l.outcomes) == keptOutcomes {
		l.outcomes = slices.Delete(l.outcomes, 0, keptOutcomes/10)
	}
	l.outcomes = append(l.outcomes, outcome)
}

// Outcome returns the latest that satisfies match, and whether there is one.
func (l *Ledger) Outcome(match func(*Outcome) bool) (Outcome, bool) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for i := range slices.Backward(l.outcomes) {
		if match(&l.outcomes[i]) {
			return l.outcomes[i], true
		}
	}
	return Outcome{}, false
}

// State returns a label's state.
func (l *Ledger) State(label Label) (string, error) {
	l.mutex.Lock()
	t := l.open[label]
	state := map[bool]string{false: Open, true: Prepared}[t != nil && t.prepared]
	l.mutex.Unlock()
	switch used, err := l.Store.Marked(label.key(labelPrefix)); {
	case err != nil || used != "":
		return Visible, err
	case t != nil:
		return state, nil
	}
	if _, failed := l.Outcome(func(o *Outcome) bool { return o.Label == label && o.Failed }); failed {
		return Aborted, nil
	}
	return Unknown, nil
}

// Expire aborts the transactions that are past their time.
func (l *Ledger) Expire() {
	var due []*Transaction
	l.mutex.Lock()
	for _, t := range l.open {
		if now := time.Now(); !t.busy && (now.After(t.Deadline) || t.Idle > 0 && now.Sub(t.used) > t.Idle) {
			t.busy, due = true, append(due, t)
		}
	}
	l.mutex.Unlock()
	for _, t := range due {
		_ = l.Abort(t) // the next round tries again
	}
}

// Forget frees the labels that were used before a time, less their retention.
func (l *Ledger) Forget(ctx context.Context, now time.Time) error {
	const batch = 10_000
	for first, more := "", true; more && ctx.Err() == nil; {
		var old []commitlog.Mark
		seen := 0
		err := l.Store.Marks(labelPrefix, first, func(key, value string) bool {
			if used, _ := strconv.ParseInt(value, 10, 64); now.Sub(time.Unix(used, 0)) > labelRetention {
				old = append(old, commitlog.Mark{Key: key})
			}
			first, seen = key+"\x00", seen+1
			return seen < batch
		})
		if err == nil && old != nil {
			err = l.Store.Mark(old...)
		}
		if more = seen == batch; err != nil {
			return err
		}
	}
	return nil
}
