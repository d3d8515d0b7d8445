package httpapi

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/freshetdb/freshet/internal/backup"
	"github.com/freshetdb/freshet/internal/fault"
)

// maxKnownBytes bounds what a client says that it has, which takes 35 bytes for each chunk.
const maxKnownBytes = 1 << 30

func (a *API) backUp(w http.ResponseWriter, r *http.Request, by caller) error {
	s, done, err := a.sessionFor(by, "")
	if err != nil {
		return err
	}
	defer done()
	if err := s.MayBackUp(); err != nil {
		return err
	}
	var request backup.Request
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxKnownBytes)).Decode(&request); err != nil {
		return fault.New(fault.Invalid, `the body must be like {"chunks": [], "lake": []}: %v`, err)
	}
	out := &stream{w: w}
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{}) // a connection that is gone needs none
	err = backup.Source{Lake: a.service.Lake, Loads: &a.service.Loads, Key: a.service.OwnKey}.Send(r.Context(), request, out)
	if err != nil && out.started {
		a.logger.Warn("a backup failed", "cause", err)
		panic(http.ErrAbortHandler)
	}
	return err
}

// stream gives up on a client that is silent for a minute, since a backup holds up checkpoints.
type stream struct {
	w       http.ResponseWriter
	started bool
}

func (s *stream) Write(data []byte) (int, error) {
	if !s.started {
		s.started = true
		setContentType(s.w, "application/x-tar")
	}
	_ = http.NewResponseController(s.w).SetWriteDeadline(time.Now().Add(time.Minute)) // a connection that is gone needs none
	return s.w.Write(data)
}
