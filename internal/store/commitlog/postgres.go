package commitlog

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/freshetdb/freshet/internal/fault"
)

// Schema makes the log's tables. freshet_head has one row, which each append and each change of the leader updates, so that they take turns.
const Schema = `
CREATE TABLE freshet_head (head bigint NOT NULL, epoch bigint NOT NULL DEFAULT 0, leader text NOT NULL DEFAULT '', renewals bigint NOT NULL DEFAULT 0) WITH (fillfactor = 10);
CREATE TABLE freshet_log (last bigint PRIMARY KEY, first bigint NOT NULL, epoch bigint NOT NULL, frame bytea NOT NULL);
ALTER TABLE freshet_log ALTER frame SET STORAGE EXTERNAL;`

const (
	// CallTime is how long PostgreSQL has for a call, and a second more for each slowBytes.
	CallTime, slowBytes = 3 * time.Second, 4 << 20
	// Patience is how long a statement waits for PostgreSQL, or for a leader.
	Patience   = 30 * time.Second
	retryPause = 50 * time.Millisecond
	// A read asks for about pageBytes at a time, and at first for firstPage frames.
	pageBytes, firstPage, maxPage = 8 << 20, 64, 8192
)

// ErrDeposed is the failure of an Append whose records are not in the log, and never will be.
var ErrDeposed = fault.New(fault.Deposed, "the leader has changed, and nothing was written; try restarting transaction")

// Postgres is a log that several servers read, and that the holder of its lease appends to. Each row is a frame.
type Postgres struct {
	Pool *pgxpool.Pool
	// epoch is that of the lease which was taken through this value; 0 before that.
	epoch atomic.Int64
}

// Unreachable says that a failure is PostgreSQL's.
func Unreachable(err error) error {
	if err == nil {
		return nil
	}
	return fault.New(fault.Remote, "the PostgreSQL of --metadata failed: %v", err)
}

// Append is as Local's. If an answer is lost it asks again, for up to Patience.
func (l *Postgres) Append(first uint64, records [][]byte) error {
	frame, last := appendFrame(nil, 0, records), first+uint64(len(records))-1
	for start, doubted := time.Now(), false; ; time.Sleep(retryPause) {
		err := l.append(first, last, frame, doubted)
		refusal, answered := errors.AsType[*pgconn.PgError](err)
		_, unsent := errors.AsType[*pgconn.ConnectError](err)
		switch {
		case err == nil, errors.Is(err, ErrDeposed), errors.Is(err, ErrUnknown):
			return err
		case answered && refusal.SeverityUnlocalized == "ERROR" && !doubted:
			return Unreachable(err)
		}
		if doubted = doubted || !unsent; time.Since(start) > Patience && doubted {
			return fmt.Errorf("%w: %w", ErrUnknown, Unreachable(err))
		} else if time.Since(start) > Patience {
			return Unreachable(err)
		}
	}
}

// append makes one try. After it has found the head or the epoch moved, no earlier try can succeed any more, and so the log tells whether one has.
func (l *Postgres) append(first, last uint64, frame []byte, doubted bool) error {
	ctx, cancel := context.WithTimeout(context.Background(), CallTime+time.Duration(len(frame)/slowBytes)*time.Second)
	defer cancel()
	epoch := l.epoch.Load()
	done, err := l.Pool.Exec(ctx, `WITH moved AS (UPDATE freshet_head SET head = $1 WHERE head = $2::bigint - 1 AND epoch = $3 AND leader <> '' RETURNING 1)
		INSERT INTO freshet_log SELECT $1, $2, $3, $4 FROM moved`, last, first, epoch, frame)
	if err != nil || done.RowsAffected() == 1 {
		return err
	} else if !doubted {
		return ErrDeposed
	}
	var found uint64
	var by int64
	switch err = l.Pool.QueryRow(ctx, "SELECT first, epoch FROM freshet_log WHERE last >= $1 ORDER BY last LIMIT 1", first).Scan(&found, &by); {
	case err != nil && !errors.Is(err, pgx.ErrNoRows):
		return err
	case found > first && by != epoch:
		return fmt.Errorf("%w: it was trimmed before the answer came", ErrUnknown)
	case found >= first && by == epoch:
		return nil
	}
	return ErrDeposed
}

type storedFrame struct {
	First, Last uint64
	Frame       []byte
}

// Read is as Local's, and ends with at least the last record that was there at its start.
func (l *Postgres) Read(after uint64, visit func(record []byte) error) error {
	for limit := firstPage; ; {
		ctx, cancel := context.WithTimeout(context.Background(), Patience/3)
		rows, _ := l.Pool.Query(ctx, "SELECT first, last, frame FROM freshet_log WHERE last > $1 ORDER BY last LIMIT $2", after, limit) // the rows have the error
		page, err := pgx.CollectRows(rows, pgx.RowToStructByPos[storedFrame])
		if cancel(); err != nil {
			return Unreachable(err)
		}
		bytes := 0
		for _, stored := range page {
			if err := stored.visit(after, visit); err != nil {
				return err
			}
			after, bytes = stored.Last, bytes+len(stored.Frame)
		}
		if len(page) < limit {
			return nil
		}
		limit = min(1+limit*pageBytes/bytes, 4*limit, maxPage)
	}
}

func (s storedFrame) visit(after uint64, visit func(record []byte) error) error {
	payload, commit := payloadAt(s.Frame, 0), s.First
	if s.First > after+1 {
		return lacks(after+1, s.First-1)
	} else if payload == nil {
		return fault.New(fault.Corrupt, "the commit log is damaged at commit %d", s.First)
	}
	return readRecords(payload, func(record []byte) error {
		if commit++; commit <= after+1 {
			return nil
		}
		return visit(record)
	})
}

// Trim deletes the frames that hold nothing after a commit. The last stays, so that a reader who is behind finds that out.
func (l *Postgres) Trim(through uint64) error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*Patience)
	defer cancel()
	_, err := l.Pool.Exec(ctx, "DELETE FROM freshet_log WHERE last <= $1 AND last < (SELECT head FROM freshet_head)", through)
	return Unreachable(err)
}

// Close leaves the pool to its owner.
func (*Postgres) Close() error { return nil }

// Lease is who may append. Its holder counts up the Renewals.
type Lease struct {
	Epoch, Renewals int64
	// Leader is empty once it has been given back.
	Leader string
}

// Look returns the lease and the last commit.
func (l *Postgres) Look(ctx context.Context) (lease Lease, head uint64, err error) {
	err = l.Pool.QueryRow(ctx, "SELECT epoch, renewals, leader, head FROM freshet_head").Scan(&lease.Epoch, &lease.Renewals, &lease.Leader, &head)
	return lease, head, Unreachable(err)
}

// Take starts the next epoch, unless the lease has changed since it was seen. Once that has succeeded, the log has all that earlier leaders will ever append.
func (l *Postgres) Take(ctx context.Context, seen Lease, leader string) (bool, error) {
	done, err := l.Pool.Exec(ctx, "UPDATE freshet_head SET epoch = epoch + 1, leader = $1 WHERE epoch = $2 AND renewals = $3", leader, seen.Epoch, seen.Renewals)
	if done.RowsAffected() == 1 {
		l.epoch.Store(seen.Epoch + 1)
	}
	return done.RowsAffected() == 1, Unreachable(err)
}

// Epoch returns that of the lease which Take has got; 0 if it has got none.
func (l *Postgres) Epoch() int64 { return l.epoch.Load() }

// Renew fails with ErrDeposed unless that lease is still held.
func (l *Postgres) Renew(ctx context.Context) error { return l.change(ctx, "renewals = renewals + 1") }

// GiveBack lets another take the lease at once.
func (l *Postgres) GiveBack(ctx context.Context) error {
	return l.change(ctx, "epoch = epoch + 1, leader = ''")
}

func (l *Postgres) change(ctx context.Context, assignments string) error {
	done, err := l.Pool.Exec(ctx, "UPDATE freshet_head SET "+assignments+" WHERE epoch = $1 AND leader <> ''", l.epoch.Load())
	if err == nil && done.RowsAffected() == 0 {
		return ErrDeposed
	}
	return Unreachable(err)
}
