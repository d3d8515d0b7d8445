package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"unicode"

	"github.com/peterh/liner"

	"github.com/freshetdb/freshet/internal/client"
	"github.com/freshetdb/freshet/internal/sql/syntax"
)

// maxCompletedTables bounds the tables whose columns are fetched for completion.
const maxCompletedTables = 100

var keywords = strings.Fields(`AND BEGIN BETWEEN COMMIT CREATE DATABASE DATABASES DELETE DESCRIBE DISTINCT DROP DUPLICATE EXPLAIN
	FILES FROM GROUP HAVING INSERT INTO JOIN KEY LIMIT MATERIALIZED ORDER PRIMARY ROLLBACK SELECT SET SHOW TABLE TABLES UPDATE
	USE VALUES VIEW WHERE`)

// Interact reads statements from the terminal until the user leaves. History is kept in a file.
func (s *Shell) Interact(ctx context.Context, historyPath string) error {
	s.timed = true
	terminal := liner.NewLiner()
	defer terminal.Close()
	terminal.SetCtrlCAborts(true)
	terminal.SetMultiLineMode(true)
	terminal.SetWordCompleter(func(line string, cursor int) (string, []string, string) { return s.complete(ctx, line, cursor) })
	if history, err := os.Open(historyPath); err == nil {
		_, _ = terminal.ReadHistory(history)
		history.Close()
	}
	defer saveHistory(terminal, historyPath)
	_, _ = fmt.Fprintln(s.Out, "End each statement with a semicolon. Tab completes, Ctrl-C cancels, Ctrl-D leaves.")
	for pending := ""; ; {
		prompt := "freshet> "
		if pending != "" {
			prompt = "      -> "
		}
		line, err := terminal.Prompt(prompt)
		switch command := strings.TrimRight(line, "; "); {
		case errors.Is(err, liner.ErrPromptAborted):
			pending = ""
			continue
		case errors.Is(err, io.EOF), pending == "" && (command == "exit" || command == "quit"):
			return nil
		case err != nil:
			return err
		}
		var statements []string
		statements, pending = syntax.Split(pending + line + "\n")
		for _, statement := range statements {
			if !syntax.MayHoldSecret(statement) {
				terminal.AppendHistory(strings.ReplaceAll(statement, "\n", " ") + ";")
			}
			running, stop := signal.NotifyContext(ctx, os.Interrupt)
			if err := s.run(running, statement); err != nil {
				_, _ = fmt.Fprintf(s.Out, "ERROR: %s\n\n", printable(err.Error()))
			}
			stop()
		}
	}
}

// saveHistory gives up quietly: a read-only home directory is no reason to fail a session.
func saveHistory(terminal *liner.State, path string) {
	if history, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600); err == nil {
		_, _ = terminal.WriteHistory(history)
		history.Close()
	}
}

// complete offers the keywords and names that start like the word before the cursor.
func (s *Shell) complete(ctx context.Context, line string, cursor int) (head string, completions []string, tail string) {
	before, tail := string([]rune(line)[:cursor]), string([]rune(line)[cursor:])
	head = strings.TrimRightFunc(before, func(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) })
	tables := s.names(ctx, "SHOW TABLES")
	words := slices.Concat(keywords, s.names(ctx, "SHOW DATABASES"), tables)
	for _, table := range tables[:min(len(tables), maxCompletedTables)] {
		words = append(words, s.names(ctx, "DESCRIBE "+syntax.QuoteName(table))...)
	}
	for _, word := range words {
		if strings.HasPrefix(strings.ToLower(word), strings.ToLower(before[len(head):])) && !slices.Contains(completions, word) {
			completions = append(completions, printable(word))
		}
	}
	return head, completions, tail
}

// names returns a query's first column; nothing if it fails.
func (s *Shell) names(ctx context.Context, sql string) (names []string) {
	if body, err := s.Session.Stream(ctx, sql, client.JSON); err == nil {
		defer body.Close()
		_, _ = client.Decode(body, func(_ *client.Summary, row []any) error {
			names = append(names, fmt.Sprint(row[0]))
			return nil
		})
	}
	return names
}
