//go:build clients

package test

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/replica"
	"github.com/freshetdb/freshet/internal/store/commitlog"
	"github.com/freshetdb/freshet/internal/store/txn"
)

// takeLog opens a log in PostgreSQL, and deposes whoever has appended to it.
func takeLog(t *testing.T, url string) *commitlog.Postgres {
	db, err := replica.Connect(t.Context(), url, slog.Default())
	check(t, err)
	t.Cleanup(db.Pool.Close)
	_, err = db.Found(t.Context(), replica.Charter{}, replica.Checkpoint{}, func() error { return nil })
	check(t, err)
	lease, _, err := db.Look(t.Context())
	check(t, err)
	taken, err := db.Take(t.Context(), lease, "a test")
	check(t, err)
	equal(t, taken, true)
	return db.Postgres
}

func recordOf(commit uint64) []byte {
	return []byte(fmt.Sprint(commit, strings.Repeat("\x00\xff", int(commit*commit%977))))
}

func appendRecords(log txn.Log, first, last uint64) error {
	var records [][]byte
	for commit := first; commit <= last; commit++ {
		records = append(records, recordOf(commit))
	}
	return log.Append(first, records)
}

// lastRecord checks those after a commit.
func lastRecord(log txn.Log, after uint64) (uint64, error) {
	err := log.Read(after, func(record []byte) error {
		if after++; string(record) != string(recordOf(after)) {
			return fmt.Errorf("commit %d is %.20q", after, record)
		}
		return nil
	})
	return after, err
}

func TestBothCommitLogs(t *testing.T) {
	t.Parallel()
	dir, url := t.TempDir(), newSchema(t, startPostgres(t))
	for name, open := range map[string]func(*testing.T) txn.Log{
		"postgres": func(t *testing.T) txn.Log { return takeLog(t, url) },
		"local": func(t *testing.T) txn.Log {
			log, err := commitlog.Open(vfs.Default, dir, 4<<10)
			check(t, err)
			t.Cleanup(func() { log.Close() })
			return log
		},
	} {
		t.Run(name, func(t *testing.T) {
			log := open(t)
			reaches := func(after, last uint64) {
				t.Helper()
				got, err := lastRecord(log, after)
				check(t, err)
				equal(t, got, last)
			}
			reaches(0, 0)
			last := uint64(0)
			for size := range uint64(300) {
				check(t, appendRecords(log, last+1, last+1+size%4))
				last += 1 + size%4
			}
			for _, after := range []uint64{0, 1, 2, 5, 400, last - 1, last} {
				reaches(after, last)
			}
			equal(t, errors.Is(log.Read(0, func([]byte) error { return io.EOF }), io.EOF), true)

			log = open(t)
			reaches(7, last)
			check(t, appendRecords(log, last+1, last+9000))
			last += 9000
			check(t, log.Trim(401))
			reaches(401, last)
			check(t, log.Trim(last))
			_, err := lastRecord(log, 300)
			equal(t, fault.Is(err, fault.Corrupt), true)
			log = open(t)
			check(t, appendRecords(log, last+1, last+1))
			reaches(last, last+1)
		})
	}
}

func TestOnlyTheLeaseAppendsAndALostAnswerIsSettled(t *testing.T) {
	t.Parallel()
	pg := startPostgres(t)
	url, way := newSchema(t, pg), startGate(t, pg.Address)
	old := takeLog(t, strings.Replace(url, pg.Address, way.Addr().String(), 1))
	check(t, appendRecords(old, 1, 2))
	way.deaf.Store(true)
	check(t, appendRecords(old, 3, 4))
	equal(t, way.deaf.Load(), false)
	equal(t, appendRecords(old, 6, 6), commitlog.ErrDeposed)

	// An append that the network holds up arrives after the next leader's.
	way.cut.Store(true)
	late := make(chan error)
	go func() { late <- old.Append(5, [][]byte{[]byte("late")}) }()
	next := takeLog(t, url)
	check(t, appendRecords(next, 5, 5))
	way.deaf.Store(true)
	way.cut.Store(false)
	equal(t, <-late, commitlog.ErrDeposed)
	equal(t, appendRecords(old, 6, 6), commitlog.ErrDeposed)
	equal(t, old.Renew(t.Context()), commitlog.ErrDeposed)

	pg.Crash()
	go func() { late <- appendRecords(next, 6, 7) }()
	check(t, errors.Join(pg.Start(), <-late))
	last, err := lastRecord(next, 0)
	check(t, err)
	equal(t, last, 7)
}
