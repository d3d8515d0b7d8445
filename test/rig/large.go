package rig

import (
	"fmt"
	"strconv"
	"strings"
)

// LargeInsert returns an INSERT of about so many bytes into a table of a number and a string. The numbers count from 1.
func LargeInsert(table string, bytes int) string {
	text := []byte("INSERT INTO " + table + " VALUES ")
	for n := 1; len(text) < bytes; n++ {
		text = fmt.Appendf(text, "(%d, 'the text of row %[1]d'),", n)
	}
	return strings.TrimSuffix(string(text), ",")
}

// LongList returns the numbers from 1 on, in parentheses.
func LongList(count int) string {
	values := make([]string, count)
	for i := range values {
		values[i] = strconv.Itoa(i + 1)
	}
	return "(" + strings.Join(values, ", ") + ")"
}
