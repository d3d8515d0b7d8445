package session

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshetdb/freshet/internal/audit"
	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/blob"
	"github.com/freshetdb/freshet/internal/cluster/split"
	"github.com/freshetdb/freshet/internal/cube"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/lake"
	"github.com/freshetdb/freshet/internal/load"
	"github.com/freshetdb/freshet/internal/replica"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/system"
	"github.com/freshetdb/freshet/internal/warm"
	"github.com/freshetdb/freshet/internal/workload"
)

// Service is what all sessions share.
type Service struct {
	Store *txn.Store
	Cubes *cube.Set
	Lake  *lake.Lake
	// Keeper has the external catalogs and the mounts.
	Keeper *warm.Keeper
	// Replica is nil for a server that has its own log, which Own describes.
	Replica *replica.Replica
	Own     replica.Server
	// OwnKey is the secret key, unless that is FRESHET_SECRET_KEY.
	OwnKey string
	// Warehouses is nil for a server that accepts no nodes.
	Warehouses *split.Warehouses
	// Host is where the server listens.
	Host string
	// Imports is the one local tree that FILES() may read; nil for none.
	Imports *blob.Directory
	// MaxStatementBytes is the most that a protocol may accept for a statement with its parameters.
	MaxStatementBytes int
	Started           time.Time
	// EngineBytes is the memory that resource groups have shares of.
	EngineBytes int64
	Gates       workload.Gates
	Log         workload.Log
	Loads       load.Ledger
	routines    routines
	Audit       *audit.Trail
	Vault       *auth.Vault
	Throttle    auth.Throttle
	// MaxConnections is for each port. RequireTLS refuses a login without it.
	MaxConnections int
	RequireTLS     bool

	lastID atomic.Uint32
	// sessions has each *Session that has logged in, by its id.
	sessions sync.Map
	// admitted has the stateless logins that the audit trail got in this minute.
	admitted sync.Map
	// granting is held by each statement that changes accounts, which would otherwise conflict.
	granting sync.Mutex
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

func (a *activity) setUser(user *auth.Account) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.User, a.Account = user.Name, user.ID
}

func (a *activity) setState(state, group string) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.State, a.Group = state, group
}

// shownBytes is how much of a statement is shown.
const shownBytes = 2 << 10

func shown(text string, bytes int) string {
	if len(text) > bytes {
		text = strings.Clone(text[:bytes])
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
		process.Statement = shown(process.Statement, shownBytes)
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

func (s *Service) kill(id int64, queryOnly bool, by *auth.Rights) error {
	unknown := fault.New(fault.UnknownConnection, "Unknown thread id: %d", id)
	value, found := s.sessions.Load(uint32(id))
	if !found || id != int64(uint32(id)) {
		return unknown
	}
	a := &value.(*Session).activity
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if !by.Oversees(a.Account) {
		return unknown
	}
	if a.cancel != nil {
		a.cancel(errKilled)
	}
	if !queryOnly && a.disconnect != nil {
		a.disconnect()
	}
	return nil
}
