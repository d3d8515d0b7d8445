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
	idleTimeout = time.Hour
)

// sessions are those that outlive a request, so that a client can hold a transaction.
type sessions struct {
	mutex sync.Mutex
	open  map[string]*keptSession
}

type keptSession struct {
	*session.Session
	user string
	// busy is set while a request has the session. Its expiry is stopped meanwhile.
	busy   bool
	expiry *time.Timer
}

func (a *API) openSession(w http.ResponseWriter, r *http.Request, user string) error {
	s, id := &a.sessions, rand.Text()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.open) >= maxSessions {
		return fault.New(fault.Unavailable, "there are already %d open sessions", maxSessions)
	}
	s.open[id] = &keptSession{Session: a.newSession(r, user), user: user, expiry: time.AfterFunc(idleTimeout, func() { _, _ = s.close(id, user) })}
	writeJSON(w, http.StatusCreated, map[string]string{"id": id})
	return nil
}

func (a *API) closeSession(w http.ResponseWriter, r *http.Request, user string) error {
	rolledBack, err := a.sessions.close(r.PathValue("id"), user)
	if err == nil {
		writeJSON(w, http.StatusOK, map[string]bool{"rolledBack": rolledBack})
	}
	return err
}

func (s *sessions) idle(id, user string) (*keptSession, error) {
	switch kept := s.open[id]; {
	case kept == nil || kept.user != user:
		return nil, fault.New(fault.Invalid, "the session has ended, and any transaction in it was rolled back")
	case kept.busy:
		return nil, fault.New(fault.Invalid, "the session is running another statement")
	default:
		kept.expiry.Stop()
		return kept, nil
	}
}

// borrow returns a session and the function that gives it back.
func (s *sessions) borrow(id, user string) (*session.Session, func(), error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	kept, err := s.idle(id, user)
	if err != nil {
		return nil, nil, err
	}
	kept.busy = true
	return kept.Session, func() {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		kept.busy = false
		kept.expiry.Reset(idleTimeout)
	}, nil
}

func (s *sessions) close(id, user string) (rolledBack bool, err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	kept, err := s.idle(id, user)
	if err == nil {
		rolledBack = kept.HasUncommittedWrites()
		kept.Close()
		delete(s.open, id)
	}
	return rolledBack, err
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
