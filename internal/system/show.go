package system

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/bind"
	"github.com/freshetdb/freshet/internal/sql/syntax"
)

func shownTables() map[string]table {
	const session = " character_set_client collation_connection"
	routines := table{columns: "Db Name Type Definer Modified@ Created@ Security_type Comment" + session + " Database+Collation"}
	return map[string]table{
		"CATALOGS":                 {"Catalog Type Comment", catalogs},
		"MOUNTS":                   {"Name Location ReadOnly Properties Pins# Comment", mounts},
		"HOT TABLES":               {"Table Partition Visits# ExpectedPerDay Bytes# CachedBytes# Decision Reason", hotTables},
		"EXTERNAL PARTITIONS":      {"PartitionName Files# Bytes# CachedBytes# RowCount#", externalPartitions},
		"CREATE DATABASE":          {"Database Create+Database", createDatabase},
		"CREATE TABLE":             {"Table Create+Table", createTable},
		"CREATE VIEW":              {"View Create+View" + session, createView(characterSet, collation)},
		"CREATE MATERIALIZED VIEW": {"Materialized+View Create+Materialized+View", createView()},
		"ALTER TABLE COLUMN":       {"JobId# TableName CreateTime@ FinishTime@ IndexName SchemaVersion# State Msg Progress", eachTable(alterations)},
		"COMPACTIONS":              {"TableName Rows# Versions# DeadVersions# Segments# Bytes# OldestVersion# OldestTime@ Local# Global# LastTime@", eachTable(compactions)},
		"RESOURCE GROUPS":          {"name " + groupProperties + " running# queued# classifiers", resourceGroups},
		"WAREHOUSES":               {"Name State NodeCount# RunningSql# Comment", warehouses},
		"FRONTENDS":                {serverColumns, servers},
		"COMPUTE NODES":            {"ComputeNodeId#" + nodeColumns + " WarehouseName", nodes(false)},
		"CACHE NODES":              {"CacheNodeId#" + nodeColumns + " S3Port#", nodes(true)},
		"VOLUMES":                  {"Storage+Volume", volumes},
		"VOLUME DETAILS":           {"Name Type IsDefault Location Params Enabled Comment", volumes},
		"ROUTINE LOAD":             {jobColumns, jobs(false)},
		"ALL ROUTINE LOAD":         {jobColumns, jobs(true)},
		"WARNINGS":                 {"Level Code# Message", warnings},
		"ERRORS":                   {columns: "Level Code# Message"},
		"PLUGINS":                  {columns: "Name Status Type Library License"},
		"TRIGGERS":                 {columns: "Trigger Event Table Statement Timing Created@ sql_mode Definer" + session + " Database+Collation"},
		"EVENTS":                   {columns: "Db Name Definer Time+zone Type Status"},
		"FUNCTION STATUS":          routines,
		"PROCEDURE STATUS":         routines,
	}
}

func createDatabase(s *Source, add emit) error {
	add(s.About.Database, "CREATE DATABASE "+syntax.QuoteName(s.About.Database))
	return nil
}

func createTable(s *Source, add emit) error {
	r := s.relations()[0]
	if r.external != nil {
		add(r.Name.Name, printExternal(r.external))
		return nil
	}
	schema, next := s.schemaOf(r), int64(0)
	if r.table == nil {
		schema.Name, schema.Model = r.Name.Name, catalog.DuplicateKey
	} else {
		next = s.Session.NextNumber(schema)
	}
	add(r.Name.Name, syntax.PrintTable(schema, next))
	return nil
}

func createView(more ...any) func(*Source, emit) error {
	return func(s *Source, add emit) error {
		view, kind := s.Snapshot.Catalog.View(s.About.Database, s.About.Name), "VIEW"
		if view == nil || s.External != "" {
			return fault.New(fault.Invalid, "'%s.%s' is not a view", s.About.Database, s.About.Name)
		}
		if !bind.Discloses(view, s.environment()) {
			return fault.New(fault.AccessDenied, "Access denied; the definition of a view needs ALTER on it, or SELECT on all that it reads")
		}
		clauses := ""
		if cube := s.Snapshot.Catalog.Cube(view.Database, view.Name); cube != nil {
			if kind = "MATERIALIZED VIEW"; cube.Refresh != nil {
				clauses = " " + cube.Refresh.Text
			}
		}
		add(append([]any{view.Name, syntax.PrintView(kind, view, clauses)}, more...)...)
		return nil
	}
}

// alterations has a finished job for each altered table, since ALTER TABLE returns only once it is done.
func alterations(_ *Source, t *catalog.Table, add emit) {
	if t.Altered != 0 {
		add(int64(t.ID)+int64(t.Version), t.Name, time.Unix(t.Altered, 0), time.Unix(t.Altered, 0), t.Name, t.Version, "FINISHED", "", "100%")
	}
}

func compactions(s *Source, t *catalog.Table, add emit) {
	table := s.Snapshot.Table(t.ID)
	past, oldest := table.Past, table.Past.Oldest()
	var last any
	if past.Compacted != 0 {
		last = time.UnixMicro(past.Compacted)
	}
	versions, segments := table.Versions()
	add(t.Name, table.Visible.Len(), versions, past.Dead, segments, table.Bytes(), int64(oldest.Commit), time.UnixMicro(oldest.Time), past.Local, past.Global, last)
}

func volumes(s *Source, add emit) error {
	in := s.Snapshot.Catalog
	scheme, _, _ := strings.Cut(s.Lake.URL, "://")
	all := []*catalog.Connection{{Name: catalog.BuiltInVolume, Type: strings.ToUpper(scheme), Location: s.Lake.URL}}
	for _, name := range slices.Sorted(maps.Keys(in.Volumes)) {
		all = append(all, in.Volumes[name])
	}
	for _, v := range all {
		if s.Access.Allows(auth.Any, auth.Object{Kind: auth.Volume, Name: v.Name}) {
			add(v.Name, v.Type, v.Name == cmp.Or(in.DefaultVolume, catalog.BuiltInVolume), v.Location, when(v.Properties != nil, asJSON(v.Properties)), true, v.Comment)
		}
	}
	return nil
}

func warnings(s *Source, add emit) error {
	for _, warning := range s.Warnings {
		add("Warning", int(warning.Class.Code()), warning.Message)
	}
	return nil
}
