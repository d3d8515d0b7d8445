package system

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/workload"
)

func processes(s *Source, add emit) error {
	for _, p := range s.Processes() {
		if !s.Access.Rights.Oversees(p.Account) {
			continue
		}
		command := "Query"
		if p.Statement == "" {
			command = "Sleep"
		}
		add(int64(p.ID), p.User, p.Host, given(p.Database), command, int64(time.Since(p.Since).Seconds()), p.State, given(p.Statement), given(p.Group))
	}
	return nil
}

func given(text string) any { return when(text != "", text) }

func queries(s *Source, add emit) error {
	operates := s.Access.Allows(auth.Operate, auth.TheSystem)
	joined := func(names []catalog.Name) string {
		var texts []string
		for _, name := range names {
			if operates || s.Access.Sees(name) {
				texts = append(texts, name.Database+"."+name.Name)
			}
		}
		return strings.Join(texts, ",")
	}
	entries, err := s.Queries()
	for i := range entries {
		e := &entries[i]
		if !s.Access.Rights.Oversees(e.Account) {
			continue
		}
		// The name of a partition can be a value of its rows.
		if e.Partitions != "" && slices.ContainsFunc(e.Tables, func(name catalog.Name) bool { return !s.reads(name) }) {
			e.Partitions = ""
		}
		tables, partitions := []string{joined(e.Tables)}, []string{e.Partitions}
		for _, read := range e.External {
			if o := catalog.ExternalTable(read.Catalog, read.Name); operates || s.Access.Allows(auth.Any, o) {
				tables = append(tables, o.String())
			}
			if o := catalog.ExternalTable(read.Catalog, read.Name); s.Access.Allows(auth.Select, o) {
				partitions = append(partitions, read.Partitions)
			}
		}
		listed := func(texts []string) string {
			return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), ",")
		}
		add(e.ID(), e.Started, int64(e.Connection), e.User, e.Host, given(e.Database), given(e.Group), e.Statement, e.Took.Microseconds(), e.Queued.Microseconds(),
			e.Rows, int(e.Code), given(e.Error), listed(tables), listed(partitions), joined(e.Cubes), given(e.Warehouse))
	}
	return err
}

const groupProperties = `cpu_weight mem_limit concurrency_limit queue_limit queue_timeout query_timeout
	big_query_cpu_second_limit big_query_scan_rows_limit big_query_mem_limit`

// resourceGroups has a row for each classifier, or one for a group that has none.
func resourceGroups(s *Source, add emit) error {
	names := append(slices.Collect(maps.Keys(s.Snapshot.Catalog.Groups)), catalog.DefaultGroup)
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if !s.Access.Allows(auth.Any, auth.Object{Kind: auth.Group, Name: name}) {
			continue
		}
		group, _ := s.Snapshot.Catalog.Group(name)
		defaults := map[string]string{
			"concurrency_limit": fmt.Sprint(s.Gates.Concurrency), "queue_limit": fmt.Sprint(group.Limits.Queue), "queue_timeout": fmt.Sprint(group.Limits.QueueTime.Seconds()),
		}
		row := []any{name}
		for property := range strings.FieldsSeq(groupProperties) {
			row = append(row, given(cmp.Or(group.Properties[property], defaults[property])))
		}
		running, waiting := s.Gates.Load(name)
		if row = append(row, running, waiting); len(group.Classifiers) == 0 {
			add(row...)
		}
		for i := range group.Classifiers {
			add(append(row, describeClassifier(&group.Classifiers[i]))...)
		}
	}
	return nil
}

func describeClassifier(c *catalog.Classifier) string {
	text := fmt.Sprintf("(id=%d, weight=%.3g", c.ID, workload.Weight(c))
	condition := func(holds bool, format string, value any) {
		if holds {
			text += fmt.Sprintf(", "+format, value)
		}
	}
	condition(c.User != "", "user=%s", c.User)
	condition(c.Role != "", "role=%s", c.Role)
	condition(c.Kinds != nil, "query_type in (%s)", strings.Join(c.Kinds, ", "))
	condition(c.Source.IsValid(), "source_ip=%s", c.Source)
	condition(c.Databases != nil, "db='%s'", strings.Join(c.Databases, ","))
	return text + ")"
}
