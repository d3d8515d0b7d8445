// Package audit keeps the trail of logins, definitions and grants, in files of JSON lines.
package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/freshetdb/freshet/internal/store/disk"
)

// The kinds of event.
const (
	Login = "LOGIN"
	// Definition is DDL, Grant any change to users, roles, keys or grants, and Admin SET GLOBAL, KILL or EXECUTE AS.
	Definition = "DDL"
	Grant      = "GRANT"
	Admin      = "ADMIN"
	// Denied is any other statement that was refused for lack of a privilege.
	Denied = "DENIED"
)

// Event is one line of the trail.
type Event struct {
	Time time.Time `json:"time"`
	Kind string    `json:"event"`
	User string    `json:"user"`
	// Account is the user's id; 0 after a failed login. Via is who logged in, after EXECUTE AS.
	Account    uint64 `json:"account,omitempty"`
	Via        string `json:"via,omitempty"`
	Host       string `json:"host"`
	Connection uint32 `json:"connection,omitempty"`
	Database   string `json:"database,omitempty"`
	// Detail is the statement, or the way of logging in.
	Detail string `json:"detail"`
	Code   uint16 `json:"code,omitempty"`
	Error  string `json:"error,omitempty"`
}

const (
	// keptFiles bounds the files of a series, and readFiles those of them that Events reads.
	keptFiles = 32
	readFiles = 2
)

// Trail has two series of files, so that a flood of logins or failures pushes out no change.
type Trail struct {
	changes, attempts series
}

// Open returns the trail in a directory. A series starts a new file once its last has fileBytes.
func Open(dir string, fileBytes int64) (*Trail, error) {
	return &Trail{
		changes:  series{prefix: filepath.Join(dir, "changes-"), fileBytes: fileBytes, durable: true},
		attempts: series{prefix: filepath.Join(dir, "attempts-"), fileBytes: fileBytes},
	}, disk.MakeDir(vfs.Default, dir)
}

// Add notes an event. One of a change that succeeded is on disk when Add returns.
func (t *Trail) Add(event Event) error {
	event.Time = time.Now().UTC()
	line, _ := json.Marshal(event) // nothing in an event can fail
	if line = append(line, '\n'); event.Kind == Login || event.Code != 0 {
		return t.attempts.add(line)
	}
	return t.changes.add(line)
}

// Events lists the latest events, by time.
func (t *Trail) Events() (events []Event, err error) {
	for _, s := range []*series{&t.changes, &t.attempts} {
		paths := s.paths()
		for _, path := range paths[max(len(paths)-readFiles, 0):] {
			content, err := os.ReadFile(path)
			if err != nil {
				return nil, err
			}
			for line := range bytes.Lines(content) {
				// A crash, or a write that is under way, leaves part of a line.
				if event := new(Event); json.Unmarshal(line, event) == nil {
					events = append(events, *event)
				}
			}
		}
	}
	slices.SortStableFunc(events, func(a, b Event) int { return a.Time.Compare(b.Time) })
	return events, nil
}

// Close closes the files. Nothing may be added after it.
func (t *Trail) Close() error { return errors.Join(t.changes.close(), t.attempts.close()) }
