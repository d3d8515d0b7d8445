// Package shell is the SQL shell.
package shell

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/freshetdb/freshet/internal/client"
	"github.com/freshetdb/freshet/internal/sql/syntax"
)

// Formats lists the ways to print a result.
var Formats = []string{"table", "csv", "json"}

// Shell runs statements in one session and prints their results.
type Shell struct {
	Session *client.Session
	Format  string
	Out     io.Writer
	// timed is set where a person is watching.
	timed bool
}

// Script runs the statements of a text as they are read, and stops at the first that fails.
func (s *Shell) Script(ctx context.Context, script io.Reader) error {
	reader := bufio.NewReader(script)
	var pending strings.Builder
	for first := true; ; first = false {
		line, err := reader.ReadString('\n')
		if first {
			line = strings.TrimPrefix(line, "\ufeff")
		}
		last := errors.Is(err, io.EOF)
		if err != nil && !last {
			return err
		}
		if pending.WriteString(line); !last && !strings.Contains(line, ";") {
			continue
		}
		statements, rest := syntax.Split(pending.String())
		if last && rest != "" {
			statements = append(statements, rest)
		}
		for _, statement := range statements {
			if err := s.run(ctx, statement); err != nil {
				return err
			}
		}
		if last {
			return nil
		}
		pending.Reset()
		pending.WriteString(rest)
	}
}

func (s *Shell) run(ctx context.Context, statement string) error {
	// JSON would carry each bad byte as a replacement character.
	if !utf8.ValidString(statement) {
		return fmt.Errorf("the statement %.40q is not valid UTF-8; save the file as UTF-8", statement)
	}
	form := client.JSON
	if s.Format == "csv" {
		form = client.CSV
	}
	start := time.Now()
	body, err := s.Session.Stream(ctx, statement, form)
	if err != nil {
		return err
	}
	defer body.Close()
	switch s.Format {
	case "csv":
		_, err = io.Copy(s.Out, body)
		return err
	case "json":
		_, err = client.Decode(io.TeeReader(body, s.Out), func(*client.Summary, []any) error { return nil })
		if err == nil {
			_, err = io.Copy(s.Out, body)
		}
		return err
	}
	return s.printTable(body, start)
}
