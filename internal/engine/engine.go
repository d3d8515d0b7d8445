// Package engine runs generated SQL on an embedded DuckDB, and lets that SQL
// read rows and call functions that live in Go. It is the only package that
// uses cgo or unsafe.
package engine

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	duckdb "github.com/duckdb/duckdb-go-bindings"
)

const (
	maxIdleConnections = 16
	interruptInterval  = 5 * time.Millisecond
)

// Options configure an Engine.
type Options struct {
	MemoryBytes int64
	// Threads is how many threads work on queries.
	Threads int
	// SpillDir takes what does not fit in memory.
	SpillDir string
	// Dirs are the only other directories that SQL may touch.
	Dirs []string
	// KeepsJoins keeps the joins inside a subquery that computes something from being ordered with those outside.
	KeepsJoins bool
}

// Engine is one DuckDB instance. Its default database is scratch space in
// memory; files are attached to it.
type Engine struct {
	database    duckdb.Database
	idle        chan pooled
	threads     int
	background  background
	memoryBytes int64
	yieldUntil  atomic.Int64

	callersMutex sync.Mutex
	callers      map[string]string
}

// Open starts an engine.
func Open(options Options) (*Engine, error) {
	var config duckdb.Config
	duckdb.CreateConfig(&config)
	defer duckdb.DestroyConfig(&config)
	for name, value := range map[string]string{
		"memory_limit":                 strconv.FormatInt(options.MemoryBytes, 10) + "B",
		"threads":                      strconv.Itoa(options.Threads),
		"temp_directory":               options.SpillDir,
		"autoinstall_known_extensions": "false",
		"autoload_known_extensions":    "false",
		"enable_external_file_cache":   "false",
		// An insert that compresses each row group as it fills takes its input evenly.
		"write_buffer_row_group_count": "1",
		// One query that trips an assertion would otherwise fail all others until a restart. The store itself replaces a file that a write has failed on.
		"disable_database_invalidation": "true",
		// It skips rows that a LIMIT needs: under an UNNEST, and where an OFFSET ends among NULLs.
		"disabled_optimizers": "row_group_pruner" + map[bool]string{true: ",projection_pullup"}[options.KeepsJoins],
		// The store decides when a column file is checkpointed.
		"checkpoint_threshold": "1000TB",
	} {
		if duckdb.SetConfig(config, name, value) == duckdb.StateError {
			return nil, fmt.Errorf("configure the executor: %s cannot be %q", name, value)
		}
	}
	e := &Engine{idle: make(chan pooled, maxIdleConnections), threads: options.Threads, memoryBytes: options.MemoryBytes, background: make(background), callers: map[string]string{}}
	var message string
	var state duckdb.State
	if e.background.run(func() { state = duckdb.OpenExt(":memory:", &e.database, config, &message) }); state == duckdb.StateError {
		return nil, fmt.Errorf("start the executor: %s", message)
	}
	if err := e.prepare(options); err != nil {
		e.Close()
		return nil, fmt.Errorf("start the executor: %w", err)
	}
	return e, nil
}

func (e *Engine) prepare(options Options) error {
	c, err := e.connect(context.Background())
	if err != nil {
		return err
	}
	defer c.release()
	if err := registerFunctions(c.raw); err != nil {
		return err
	}
	dirs := []string{Quote(options.SpillDir)}
	for _, dir := range options.Dirs {
		dirs = append(dirs, Quote(dir))
	}
	return c.exec(`SET GLOBAL ieee_floating_point_ops = false; SET GLOBAL error_on_division_by_zero = false;
		SET GLOBAL TimeZone = 'UTC';
		SET GLOBAL checkpoint_on_detach = 'DISABLED'; PRAGMA disable_checkpoint_on_shutdown;
		SET GLOBAL allowed_directories = [` + strings.Join(dirs, ", ") + `];
		SET GLOBAL enable_external_access = false`)
}

// Version tells executors apart that may hash a value differently.
func Version() string { return duckdb.LibraryVersion() }

// Threads returns how many threads work on queries.
func (e *Engine) Threads() int { return e.threads }

// LimitSpilling bounds what all statements together may spill. A limit below what they already have is ignored.
func (e *Engine) LimitSpilling(bytes int64) {
	_ = e.Exec(context.Background(), fmt.Sprintf("SET GLOBAL max_temp_directory_size = '%dB'", bytes))
}

type memoryKey struct{}

// WithMemory returns a context whose statements' sorts, joins and aggregations spill what exceeds a size.
func WithMemory(ctx context.Context, bytes int64) context.Context {
	return context.WithValue(ctx, memoryKey{}, bytes)
}

type unorderedKey struct{}

// Unordered returns a context whose statements may give their rows in any order, and so from all threads at once.
func Unordered(ctx context.Context) context.Context {
	return context.WithValue(ctx, unorderedKey{}, true)
}

// Close stops the engine. No statement may be running.
func (e *Engine) Close() {
	for len(e.idle) > 0 {
		raw := (<-e.idle).raw
		duckdb.Disconnect(&raw)
	}
	duckdb.Close(&e.database)
}

// Exec runs statements that return no rows. Each commits by itself.
func (e *Engine) Exec(ctx context.Context, sql string) error {
	c, err := e.connect(ctx)
	if err != nil {
		return err
	}
	defer c.release()
	e.work(func() { err = c.exec(sql) })
	return err
}

// Quote spells text without NUL bytes as a string literal.
func Quote(text string) string {
	return "'" + strings.ReplaceAll(text, "'", "''") + "'"
}

// pooled is a connection with the settings that differ between connections.
type pooled struct {
	raw                     duckdb.Connection
	aheadBytes, memoryBytes int64
	unordered               bool
}

// connection is a borrowed connection whose statements end when its context does.
type connection struct {
	engine *Engine
	pooled
	ctx context.Context
	// unwatch returns once nothing can interrupt the connection any more.
	unwatch func()
}

func (e *Engine) connect(ctx context.Context) (*connection, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c := &connection{engine: e, ctx: ctx}
	select {
	case c.pooled = <-e.idle:
	default:
		var raw duckdb.Connection
		if duckdb.Connect(e.database, &raw) == duckdb.StateError {
			return nil, fmt.Errorf("connect to the executor")
		}
		c.raw = raw
	}
	c.watch()
	if err := cmp.Or(c.limitMemory(), c.order()); err != nil {
		c.release()
		return nil, err
	}
	return c, nil
}

func (c *connection) limitMemory() (err error) {
	switch bytes, _ := c.ctx.Value(memoryKey{}).(int64); bytes {
	case c.memoryBytes:
	case 0:
		c.memoryBytes, err = 0, c.exec("RESET operator_memory_limit")
	default:
		c.memoryBytes, err = bytes, c.exec(fmt.Sprintf("SET operator_memory_limit = '%dB'", bytes))
	}
	return err
}

func (c *connection) order() error {
	if unordered := c.ctx.Value(unorderedKey{}) != nil && c.engine.threads > 1; unordered != c.unordered {
		c.unordered = unordered
		return c.exec(fmt.Sprint("SET SESSION preserve_insertion_order = ", !unordered))
	}
	return nil
}

// watch repeats its interrupt, because one that comes between two statements is forgotten.
func (c *connection) watch() {
	released := make(chan struct{})
	var watching sync.WaitGroup
	watching.Add(1)
	stop := context.AfterFunc(c.ctx, func() {
		defer watching.Done()
		for {
			duckdb.Interrupt(c.raw)
			select {
			case <-released:
				return
			case <-time.After(interruptInterval):
			}
		}
	})
	c.unwatch = func() {
		if !stop() {
			close(released)
			watching.Wait()
		}
	}
}

func (c *connection) release() {
	c.unwatch()
	if c.ctx.Err() == nil {
		select {
		case c.engine.idle <- c.pooled:
			return
		default:
		}
	}
	raw := c.raw
	duckdb.Disconnect(&raw)
}

func (c *connection) exec(sql string) error {
	result := new(duckdb.Result)
	defer duckdb.DestroyResult(result)
	if duckdb.Query(c.raw, sql, result) == duckdb.StateError {
		return c.failure(duckdb.ResultError(result))
	}
	return nil
}

func (c *connection) failure(message string) error {
	if err := c.ctx.Err(); err != nil {
		return err
	}
	return translate(message)
}
