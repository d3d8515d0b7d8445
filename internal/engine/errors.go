package engine

import (
	"regexp"
	"strings"

	"github.com/freshetdb/freshet/internal/fault"
)

// generatedNames matches the parts of a message that quote generated SQL.
var generatedNames = regexp.MustCompile(`(?s)\n.*| when casting from source column \w+`)

// lackOfMemory matches the causes that a failed commit or checkpoint quotes without their kind.
var lackOfMemory = regexp.MustCompile(`(?i)(failed to|could not) (allocate|pin|offload)|allocation failure`)

var errOutOfMemory = fault.New(fault.OutOfMemory, "the statement needs more memory than --memory-limit allows")

// ErrRevertedCommit is a lack of memory in the middle of an insert's commit. DuckDB takes the rows back, but
// may leave their strings in the table, where they become a part of the next one. That table must take no more rows.
var ErrRevertedCommit = fault.New(fault.OutOfMemory, "the write needs more memory than --memory-limit allows")

// translate restates an executor message in the user's terms.
func translate(message string) error {
	if tagged, ok := fault.Untag(message); ok {
		return tagged
	}
	kind, detail, _ := strings.Cut(generatedNames.ReplaceAllString(message, ""), " Error: ")
	switch {
	case kind == "Out of Range" || kind == "Conversion" || strings.HasPrefix(detail, "Overflow"):
		return fault.New(fault.OutOfRange, "a computed value is out of the range of its type")
	case strings.Contains(detail, "No space left on device"):
		return fault.ErrDiskFull
	case strings.HasPrefix(detail, "Failed to commit") && lackOfMemory.MatchString(detail):
		return ErrRevertedCommit
	case kind == "Out of Memory" && strings.Contains(detail, "failed to offload"):
		return fault.New(fault.OutOfMemory, "the statement needs more memory than --memory-limit allows, and the disk has no room to spill it")
	case kind == "Out of Memory", lackOfMemory.MatchString(detail):
		return errOutOfMemory
	case strings.HasPrefix(detail, "More than one row returned by a subquery"):
		return fault.New(fault.SubqueryRows, "Subquery returns more than 1 row")
	case kind == "Not implemented":
		return fault.New(fault.Unsupported, "not supported: %s", detail)
	case kind == "Invalid Input":
		return fault.New(fault.Invalid, "%s", detail)
	case kind == "Data Corruption" || strings.Contains(detail, "Corrupt database file"):
		return fault.New(fault.Corrupt, "a column file is damaged: %s", detail)
	case strings.Contains(detail, "Max expression depth"):
		return fault.New(fault.Limit, "the statement is nested too deeply")
	}
	return fault.New(fault.Internal, "the executor failed: %s %s", kind, detail)
}
