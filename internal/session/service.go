package session

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/cube"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/system"
	"github.com/freshetdb/freshet/internal/workload"
)

// Service is what all sessions share.
type Service struct {
	Store *txn.Store
	Cubes *cube.Set
	// Imports is the one local tree that FILES() may read; nil for none.
	Imports *blob.Directory
	// MaxStatementBytes is the most that a protocol may accept for a statement with its parameters.
	MaxStatementBytes int
	Started           time.Time
	// EngineBytes is the memory that resource groups have shares of.
	EngineBytes int64
	Gates       workload.Gates
	Log         workload.Log

	lastID atomic.Uint32
	// sessions has each *Session that has logged in, by its id.
	sessions sync.Map
}

// Verifier returns what is stored of a user's password; nil if there is no such user.
func (s *Service) Verifier(user string) auth.Verifier {
	snapshot := s.Store.Snapshot()
	defer snapshot.Release()
	if found := snapshot.Catalog.Users[user]; found != nil {
		return found.Verifier
	}
	return nil
}

// activity is the part of a session that other sessions see.
type activity struct {
	mutex sync.Mutex
	system.Process
	// cancel ends the running statement, and disconnect the session.
	cancel     context.CancelCauseFunc
	disconnect func()
}

func (a *activity) set(database, statement string, cancel context.CancelCauseFunc) time.Time {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.Database, a.Statement, a.Since, a.cancel = database, statement, time.Now(), cancel
	a.State, a.Group = "", ""
	return a.Since
}

func (a *activity) setState(state, group string) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.State, a.Group = state, group
}

// shownBytes is how much of a statement is shown.
const shownBytes = 2 << 10

func shown(text string) string {
	if len(text) > shownBytes {
		text = strings.Clone(text[:shownBytes])
	}
	return strings.ToValidUTF8(text, "?")
}

// Processes lists what each session is doing.
func (s *Service) Processes() (list []system.Process) {
	for _, value := range s.sessions.Range {
		a := &value.(*Session).activity
		a.mutex.Lock()
		process := a.Process
		a.mutex.Unlock()
		process.Statement = shown(process.Statement)
		list = append(list, process)
	}
	slices.SortFunc(list, func(a, b system.Process) int { return cmp.Compare(a.ID, b.ID) })
	return list
}

// Shed cancels the statements that use the executor, and returns how many there were.
func (s *Service) Shed(cause error) (count int) {
	for _, value := range s.sessions.Range {
		a := &value.(*Session).activity
		a.mutex.Lock()
		if a.State == running {
			a.cancel(cause)
			count++
		}
		a.mutex.Unlock()
	}
	return count
}

var errKilled = fault.New(fault.Cancelled, "Query execution was interrupted")

func (s *Service) kill(id int64, queryOnly bool) error {
	value, found := s.sessions.Load(uint32(id))
	if !found || id != int64(uint32(id)) {
		return fault.New(fault.UnknownConnection, "Unknown thread id: %d", id)
	}
	a := &value.(*Session).activity
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.cancel != nil {
		a.cancel(errKilled)
	}
	if !queryOnly && a.disconnect != nil {
		a.disconnect()
	}
	return nil
}
