// Package sqltest runs SQL test files over the wire. docs/testing.md has their format.
package sqltest

import (
	"fmt"
	"os"
	"regexp"
	"strings"
)

// step is a statement with what it should give, or a directive.
type step struct {
	line int
	// connection is "" for the default one.
	connection string
	// directive is "" for a statement. text is the SQL, or the directive's argument.
	directive, text string
	// trait, if set, is what a configuration needs for the step to run.
	trait    string
	expected []string
}

var (
	statementLine = regexp.MustCompile(`^(?:\[(\w+)\] )?(\w*)> (.*)$`)
	directiveLine = regexp.MustCompile(`^@(restart|parquet|users)\b ?(.*)$`)
)

func parse(path string) ([]*step, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var steps []*step
	var open *step
	for i, line := range strings.Split(string(content), "\n") {
		statement, directive := statementLine.FindStringSubmatch(line), directiveLine.FindStringSubmatch(line)
		switch {
		case line == "" || strings.HasPrefix(line, "#"):
			open = nil
		case statement != nil:
			open = &step{line: i + 1, trait: statement[1], connection: statement[2], text: statement[3]}
			steps = append(steps, open)
		case directive != nil:
			open = &step{line: i + 1, directive: directive[1], text: directive[2]}
			steps = append(steps, open)
		case open == nil:
			return nil, fmt.Errorf("%s:%d: this line belongs to no statement", path, i+1)
		case strings.HasPrefix(line, "  ") && open.expected == nil:
			open.text += "\n" + line
		default:
			open.expected = append(open.expected, line)
		}
	}
	return steps, nil
}
