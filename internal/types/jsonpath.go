package types

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/freshetdb/freshet/internal/fault"
)

// pathStep picks a member of an object, an element of an array, or the elements in [first, end).
type pathStep struct {
	// lookup is a key or an index as gjson spells it; empty for a range.
	lookup     string
	indexed    bool
	first, end int
}

var pathSyntax = regexp.MustCompile(`^\.?(?:"([^"]*)"|\[(\d{1,9})\]|\[(\*|(\d{1,9}):(\d{1,9}))\]|([^."\[\]]+))`)

// JSONPath leads to a part of a document.
type JSONPath []pathStep

// ParseJSONPath reads a path such as $.a[0].
func ParseJSONPath(text string) (path JSONPath, err error) {
	for rest := strings.TrimSuffix(strings.TrimPrefix(text, "$"), "."); rest != ""; {
		found := pathSyntax.FindStringSubmatch(rest)
		if found == nil || found[6] == "*" || found[1]+found[2]+found[3]+found[6] == "" {
			return nil, fault.New(fault.Invalid, "%.60q is not a JSON path", text)
		}
		step := pathStep{lookup: gjson.Escape(found[1] + found[6] + found[2]), indexed: found[2]+found[3] != "", end: math.MaxInt}
		if found[5] != "" {
			step.first, _ = strconv.Atoi(found[4])
			step.end, _ = strconv.Atoi(found[5])
		}
		path, rest = append(path, step), rest[len(found[0]):]
	}
	return path, nil
}

// Follow returns the text of what a path leads to; "" for nothing. A range gives an array of what the rest finds.
func (path JSONPath) Follow(document string) string {
	for i, step := range path {
		if document == "" || document[0] != '{' && !step.indexed || document[0] != '[' && step.indexed {
			return ""
		}
		if step.lookup != "" {
			document = gjson.Get(document, step.lookup).Raw
			continue
		}
		var found []string
		for at, element := range gjson.Parse(document).Array() {
			if at >= step.first && at < step.end {
				if part := path[i+1:].Follow(element.Raw); part != "" {
					found = append(found, part)
				}
			}
		}
		return "[" + strings.Join(found, ", ") + "]"
	}
	return document
}
