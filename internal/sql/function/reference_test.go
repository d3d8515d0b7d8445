package function

import (
	"flag"
	"os"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write the generated part of docs/functions.md")

func TestTheReferenceIsCurrent(t *testing.T) {
	const path = "../../../docs/functions.md"
	const mark = "<!-- The rest is generated: go test ./internal/sql/function -update -->\n"
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	introduction, generated, _ := strings.Cut(string(page), mark)
	if *update {
		if err := os.WriteFile(path, []byte(introduction+mark+Reference()), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if generated != Reference() {
		t.Fatal("docs/functions.md is out of date; run this test with -update")
	}
}
