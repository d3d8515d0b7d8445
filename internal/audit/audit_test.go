package audit

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestAFloodOfLoginsPushesOutNoChange(t *testing.T) {
	dir := t.TempDir()
	add := func(count int, event Event) *Trail {
		trail, err := Open(dir, 300)
		for i := 0; i < count && err == nil; i++ {
			err = trail.Add(event)
		}
		if err = errors.Join(err, trail.Close()); err != nil {
			t.Fatal(err)
		}
		return trail
	}
	add(1, Event{Kind: Grant, Detail: "first"})
	// A crash has torn the next line.
	path := filepath.Join(dir, "changes-00000001.jsonl")
	content, err := os.ReadFile(path)
	if err = errors.Join(err, os.WriteFile(path, append(content, `{"time`...), 0o600)); err != nil {
		t.Fatal(err)
	}
	add(1, Event{Kind: Grant, Detail: "second"})
	trail := add(300, Event{Kind: Login})
	events, err := trail.Events()
	if files := len(trail.attempts.paths()); err != nil || files != keptFiles || events[0].Detail != "first" || events[1].Detail != "second" {
		t.Fatalf("%d files, %v, %v", files, events, err)
	}
}
