// Package test tests Freshet from outside: through its ports, its commands and its files.
package test

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/freshetdb/freshet/internal/node"
	"github.com/freshetdb/freshet/test/rig"
)

var binaryDir string

func TestMain(m *testing.M) {
	var err error
	if binaryDir, err = os.MkdirTemp("", "freshet-test-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binaryDir)
	m.Run()
}

var long = flag.Bool("long", false, "give the crash loops and the random trials more rounds")

var everyNodes = flag.Int("nodes", 0, "give each server in the tests' process so many compute nodes")

// effort chooses a number of rounds by -short and -long.
func effort[T any](short, usual, thorough T) T {
	if testing.Short() {
		return short
	} else if *long {
		return thorough
	}
	return usual
}

var buildOnce = sync.OnceValues(func() (string, error) { return rig.Build(binaryDir) })

// binary returns the path of the freshet command.
func binary(t testing.TB) string {
	path, err := buildOnce()
	check(t, err)
	return path
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func contains(t testing.TB, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Fatalf("%q lacks %q", text, part)
	}
}

// server is a server inside the test's process.
type server struct {
	*node.Server
	t      testing.TB
	config node.Config
	web    http.Client
	// nodes are compute nodes of the default warehouse.
	nodes []*rig.Process
}

// tiny makes a load of nearly every write, and keeps cubes in the executor.
func tiny(config *node.Config) {
	config.Budget.Store.RecordBytes, config.Budget.Store.BacklogBytes, config.Budget.CubeBytes = 200, 1, 1
}

// small lets writes of a few dozen rows become loads, and cubes of a few dozen cells spill.
func small(config *node.Config) {
	config.Budget.Store.RecordBytes, config.Budget.Store.CheckpointBytes, config.Budget.CubeBytes = 4<<10, 16<<10, 16<<10
	eager(config)
}

// eager compacts as soon as there is a dead version.
func eager(config *node.Config) {
	config.Budget.Store.DeadRows, config.Budget.Store.CompactionInterval = 1, 20*time.Millisecond
}

// smallFiles cuts the lake's files and their row groups short, and copies whatever is read twice.
func smallFiles(config *node.Config) {
	config.Budget.Lake.FileBytes, config.Budget.Lake.GroupBytes, config.Budget.Lake.CopyRows = 1<<20, 1, 1
}

func start(t testing.TB, options ...func(*node.Config)) *server {
	s := &server{t: t, web: http.Client{Transport: &http.Transport{}}, config: node.Config{
		DataDir: t.TempDir(), ImportDir: t.TempDir(), Host: "127.0.0.1", Budget: node.NewBudget(1 << 30),
		RootPassword: new(rig.Password), Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}}
	for _, option := range options {
		option(&s.config)
	}
	if *everyNodes > 0 {
		clustered(&s.config)
	}
	s.open()
	t.Cleanup(func() { check(t, s.Close()) })
	s.scale(*everyNodes)
	return s
}

func (s *server) open() {
	opened, err := node.Start(context.Background(), s.config)
	check(s.t, err)
	s.Server = opened
}

func (s *server) Address() string   { return s.SQLAddress.String() }
func (s *server) ImportDir() string { return s.config.ImportDir }

// parquet writes the rows of one of the peer's queries to a file in the import directory.
func (s *server) parquet(name, query string) {
	peer, err := rig.OpenPeer("")
	check(s.t, err)
	defer peer.Close()
	check(s.t, rig.Exec(peer, fmt.Sprintf("COPY (%s) TO '%s' (FORMAT parquet)", query, strings.ReplaceAll(filepath.Join(s.ImportDir(), name), "'", "''"))))
}

func (s *server) Restart() {
	count := len(s.nodes)
	s.scale(0)
	check(s.t, s.Close())
	s.open()
	s.scale(count)
}

// connect returns a pool of connections to the database "test", which it creates if need be.
func connect(t testing.TB, address string) *sql.DB {
	admin, db := rig.Connect(address, ""), rig.Connect(address, "test")
	defer admin.Close()
	t.Cleanup(func() { db.Close() })
	check(t, rig.Exec(admin, "CREATE DATABASE IF NOT EXISTS test"))
	return db
}

// session returns one connection, after running some statements on it.
func session(t testing.TB, db *sql.DB, statements ...string) *sql.Conn {
	connection, err := db.Conn(t.Context())
	check(t, err)
	t.Cleanup(func() { connection.Close() })
	check(t, rig.Exec(connection, statements...))
	return connection
}

// ask returns a query's rows in one line.
func ask(t testing.TB, client rig.Client, query string, args ...any) string {
	t.Helper()
	rows, err := rig.Fetch(client, query, args...)
	if err != nil {
		t.Fatalf("%.300s: %v", query, err)
	}
	return strings.TrimSuffix(strings.TrimPrefix(fmt.Sprint(rows), "[["), "]]")
}

// code returns an error's MySQL code; 0 if it has none.
func code(err error) uint16 {
	if failure, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return failure.Number
	}
	return 0
}

// numbers is a relation of the integers n in [0, count), for a count up to a million.
func numbers(count int) string {
	const ten = "(VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9))"
	terms, tables := []string{"d1.d"}, []string{ten + " d1 (d)"}
	for place := 10; place < count; place *= 10 {
		terms, tables = append(terms, fmt.Sprintf("%d * d%[1]d.d", place)), append(tables, fmt.Sprintf("%s d%d (d)", ten, place))
	}
	return fmt.Sprintf("(SELECT n FROM (SELECT %s AS n FROM %s) every WHERE n < %d) numbers", strings.Join(terms, " + "), strings.Join(tables, ", "), count)
}
