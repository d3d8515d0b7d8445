package httpapi

import (
	"crypto/rand"
	"net/http"
	"sync"
	"time"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/session"
)

const (
	maxSessions = 1024
	// One user may have one part in userShare of them.
	userShare   = 4
	idleTimeout = time.Hour
)

// sessions are those that outlive a request, so that a client can hold a transaction.
type sessions struct {
	mutex sync.Mutex
	open  map[string]*keptSession
}

type keptSession struct {
	*session.Session
	user uint64
	// busy is set while a request has the session. Its expiry is stopped meanwhile.
	busy   bool
	expiry *time.Timer
}

func (a *API) openSession(w http.ResponseWriter, _ *http.Request, by caller) error {
	s, id, user := &a.sessions, rand.Text(), by.user.ID
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.open) >= maxSessions || s.countOf(user) >= maxSessions/userShare {
		return fault.New(fault.Busy, "there may be at most %d open sessions, and %d of one user", maxSessions, maxSessions/userShare)
	}
	kept := &keptSession{Session: a.service.Open(), user: user}
	// KILL holds a lock that closing needs.
	if err := kept.LogIn(by.user, by.host, func() { go s.end(id) }); err != nil {
		return err
	}
	s.open[id], kept.expiry = kept, time.AfterFunc(idleTimeout, func() { s.end(id) })
	writeJSON(w, http.StatusCreated, map[string]string{"id": id})
	return nil
}

func (a *API) closeSession(w http.ResponseWriter, r *http.Request, by caller) error {
	id := r.PathValue("id")
	kept, done, err := a.sessions.borrow(id, by.user.ID)
	if err != nil {
		return err
	}
	rolledBack := kept.HasUncommittedWrites()
	a.sessions.end(id)
	done()
	writeJSON(w, http.StatusOK, map[string]bool{"rolledBack": rolledBack})
	return nil
}

func (s *sessions) countOf(user uint64) (count int) {
	for _, kept := range s.open {
		if kept.user == user {
			count++
		}
	}
	return count
}

// borrow returns a session and the function that gives it back.
func (s *sessions) borrow(id string, user uint64) (*session.Session, func(), error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	kept := s.open[id]
	switch {
	case kept == nil || kept.user != user:
		return nil, nil, fault.New(fault.Invalid, "the session has ended, and any transaction in it was rolled back")
	case kept.busy:
		return nil, nil, fault.New(fault.Invalid, "the session is running another statement")
	}
	kept.busy = true
	kept.expiry.Stop()
	return kept.Session, func() {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		if kept.busy = false; s.open[id] == nil {
			kept.Close()
		} else {
			kept.expiry.Reset(idleTimeout)
		}
	}, nil
}

// end closes a session now or, if a request has it, when that is done.
func (s *sessions) end(id string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if kept := s.open[id]; kept != nil && !kept.busy {
		kept.expiry.Stop()
		kept.Close()
	}
	delete(s.open, id)
}

func (s *sessions) closeAll() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, kept := range s.open {
		kept.expiry.Stop()
		kept.Close()
	}
	clear(s.open)
}
