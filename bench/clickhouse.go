package main

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/freshetdb/freshet/test/rig"
)

//go:embed clickhouse.js
var clickHouseScript string

// clickHouse is an embedded ClickHouse in a Node.js process. It times its statements itself.
type clickHouse struct {
	command *exec.Cmd
	input   io.WriteCloser
	answers *json.Decoder
}

// startClickHouse starts it with the tables of a directory, each sorted by its key and merged into one part.
func (b *bench) startClickHouse(dir string, tables []rig.Table) (*clickHouse, error) {
	module, err := filepath.Abs(filepath.Join(b.chdb, "node_modules", "chdb"))
	c := &clickHouse{command: exec.Command("node", "-e", clickHouseScript, module, filepath.Join(b.dir, "pair", "clickhouse"))}
	c.command.Stderr = os.Stderr
	input, inputErr := c.command.StdinPipe()
	output, outputErr := c.command.StdoutPipe()
	if err := errors.Join(err, inputErr, outputErr, c.command.Start()); err != nil {
		return nil, err
	}
	c.input, c.answers = input, json.NewDecoder(output)
	statements := []string{"SET join_use_nulls = 1"}
	for _, t := range tables {
		statements = append(statements, fmt.Sprintf("%s ENGINE = MergeTree ORDER BY (%s)", t.CreateInPeer(false), t.Key),
			fmt.Sprintf("INSERT INTO %s SELECT %s FROM file('%s')", t.Name, t.Names(), t.File(dir)), "OPTIMIZE TABLE "+t.Name+" FINAL")
	}
	for _, statement := range statements {
		if _, err := c.time(statement); err != nil {
			c.close()
			return nil, err
		}
	}
	return c, nil
}

func (c *clickHouse) time(statement string) (time.Duration, error) {
	var answer struct {
		Seconds float64
		Error   string
	}
	if err := errors.Join(json.NewEncoder(c.input).Encode(statement), c.answers.Decode(&answer)); err != nil || answer.Error != "" {
		return 0, errors.Join(err, fmt.Errorf("ClickHouse failed on %.60q: %s", statement, answer.Error))
	}
	return time.Duration(answer.Seconds * float64(time.Second)), nil
}

func (c *clickHouse) close() {
	_ = c.input.Close()
	_ = c.command.Wait()
}
