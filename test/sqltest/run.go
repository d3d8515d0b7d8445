package sqltest

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/freshetdb/freshet/test/rig"
)

// Target is a running Freshet, of any shape, that has no databases yet.
type Target interface {
	// Address is where its MySQL protocol listens now.
	Address() string
	// ImportDir is where FILES() finds relative paths.
	ImportDir() string
	// Restart stops and starts it, keeping its data.
	Restart()
}

// Configuration is one way to run the files. Every file must give the same answers in each.
type Configuration struct {
	Name  string
	Start func(t *testing.T) Target
	// Setup runs on each new connection.
	Setup []string
	// Prepared sends each statement through the binary protocol.
	Prepared bool
	// Traits name the steps that run only where they make sense, such as checks of a plan.
	Traits []string
	// Between, if set, is called after each step.
	Between func(Target)
}

// Run runs the files that match a pattern, each against a target of its own, in the database "test".
func Run(t *testing.T, pattern string, configuration Configuration) {
	paths, err := filepath.Glob(pattern)
	if err != nil || len(paths) == 0 {
		t.Fatalf("no files match %s (%v)", pattern, err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			steps, err := parse(path)
			if err != nil {
				t.Fatal(err)
			}
			r := &runner{Configuration: configuration, t: t, target: configuration.Start(t)}
			defer r.disconnect()
			if err := rig.Exec(r.connect("setup", ""), "CREATE DATABASE test"); err != nil {
				t.Fatal(err)
			}
			for _, s := range steps {
				if err := r.run(s); err != nil {
					t.Errorf("%s:%d: %s\n%v", path, s.line, s.text, err)
				}
				if r.Between != nil {
					r.Between(r.target)
				}
			}
		})
	}
}

type runner struct {
	Configuration
	t           *testing.T
	target      Target
	connections map[string]*sql.Conn
	pools       []*sql.DB
	// users are the connections that log in under their own names.
	users []string
}

func (r *runner) connect(name, database string) *sql.Conn {
	if r.connections[name] == nil {
		user, password := "root", rig.Password
		if slices.Contains(r.users, name) {
			user, password, database = name, name+"-password", ""
		}
		pool := rig.ConnectAs(user, password, r.target.Address(), database, nil)
		connection, err := pool.Conn(r.t.Context())
		if err == nil {
			err = rig.Exec(connection, r.Setup...)
		}
		if err != nil {
			r.t.Fatal(err)
		}
		if r.connections == nil {
			r.connections = map[string]*sql.Conn{}
		}
		r.connections[name], r.pools = connection, append(r.pools, pool)
	}
	return r.connections[name]
}

func (r *runner) disconnect() {
	for _, connection := range r.connections {
		connection.Close()
	}
	for _, pool := range r.pools {
		pool.Close()
	}
	r.connections, r.pools = nil, nil
}

func (r *runner) run(s *step) error {
	switch {
	case s.trait != "" && !slices.Contains(r.Traits, s.trait):
		return nil
	case s.directive == "restart":
		r.disconnect()
		r.target.Restart()
		return nil
	case s.directive == "users":
		r.users = strings.Fields(s.text)
		return nil
	case s.directive == "parquet":
		return r.writeParquet(s.text)
	}
	counted := len(s.expected) == 1 && strings.HasPrefix(s.expected[0], "= ")
	lines, err := r.execute(r.connect(s.connection, "test"), s.text, counted)
	if failure, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return checkError(failure, s.expected)
	} else if err != nil {
		return err
	}
	return checkLines(lines, s.expected)
}

func (r *runner) writeParquet(argument string) error {
	name, query, _ := strings.Cut(argument, " ")
	path := filepath.Join(r.target.ImportDir(), name)
	peer, err := rig.OpenPeer("")
	if err != nil {
		return err
	}
	defer peer.Close()
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), rig.Exec(peer, fmt.Sprintf("COPY (%s) TO '%s' (FORMAT parquet)", query, path)))
}

// execute returns a statement's rows as lines or, if counted is set, the line of its count.
func (r *runner) execute(connection *sql.Conn, text string, counted bool) ([]string, error) {
	var client rig.Client = connection
	if r.Prepared {
		statement, err := connection.PrepareContext(r.t.Context(), text)
		if err != nil {
			return nil, err
		}
		defer statement.Close()
		client = rig.Prepared{Stmt: statement}
	}
	if counted {
		result, err := client.ExecContext(r.t.Context(), text)
		if err != nil {
			return nil, err
		}
		count, err := result.RowsAffected()
		return []string{fmt.Sprint("= ", count)}, err
	}
	rows, err := rig.Fetch(client, text)
	lines := make([]string, len(rows))
	for i, row := range rows {
		for column, cell := range row {
			if cell == "" {
				row[column] = "(empty)"
			}
		}
		lines[i] = strings.Join(row, " | ")
	}
	return lines, err
}

func checkError(failure *mysql.MySQLError, expected []string) error {
	if len(expected) == 1 {
		if text, ok := strings.CutPrefix(expected[0]+" ", fmt.Sprintf("! %d ", failure.Number)); ok &&
			strings.Contains(failure.Message, strings.TrimSpace(text)) {
			return nil
		}
	}
	return mismatch([]string{fmt.Sprintf("! %d %s", failure.Number, failure.Message)}, expected)
}

func checkLines(lines, expected []string) error {
	patterns := 0
	for _, line := range expected {
		if mark, text, _ := strings.Cut(line, " "); mark == "~" || mark == "!~" {
			if patterns++; strings.Contains(strings.Join(lines, "\n"), text) != (mark == "~") {
				return mismatch(lines, expected)
			}
		}
	}
	if (patterns == 0 || patterns < len(expected)) && !slices.Equal(lines, expected) {
		return mismatch(lines, expected)
	}
	return nil
}

func mismatch(got, want []string) error {
	return fmt.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
}
