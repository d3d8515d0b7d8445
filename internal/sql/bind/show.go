package bind

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/types"
)

// TextResult returns a query of rows of strings.
func TextResult(names []string, rows []types.Row) *plan.Query {
	node := &plan.Rows{Rows: rows}
	for _, name := range names {
		node.Output = append(node.Output, &plan.Column{Name: name, Of: types.Of(types.Varchar)})
	}
	return &plan.Query{Root: node, Names: names}
}

// About narrows a system table to a database, a table or an account. The table may leave out the others.
type About struct {
	// External is the catalog, unless that is the built-in one.
	External string
	catalog.Name
	Who auth.Identity
}

// subject is what the FROM of a SHOW names.
type subject uint8

const (
	aboutNothing subject = iota
	aboutDatabase
	aboutTable
	aboutAccount
)

// topic is something that SHOW lists.
type topic struct {
	subject subject
	// query reads information_schema, which then has only what is about the subject.
	// Without one there is a system table of the topic's name.
	query string
}

const (
	fieldAndType = "SELECT column_name AS Field, if(column_type = 'tinyint(1)', 'boolean', column_type) AS Type, "
	fieldDetails = "is_nullable AS `Null`, if(column_key = '', 'false', 'true') AS `Key`, column_default AS `Default`, extra AS Extra"
	variables    = "SELECT variable_name AS Variable_name, variable_value AS Value FROM "
)

var topics = map[string]topic{
	"DATABASES":    {aboutNothing, "SELECT schema_name AS `Database` FROM schemata"},
	"TABLES":       {aboutDatabase, "SELECT table_name FROM tables"},
	"FULL TABLES":  {aboutDatabase, "SELECT table_name, table_type AS Table_type FROM tables"},
	"COLUMNS":      {aboutTable, fieldAndType + fieldDetails + " FROM columns"},
	"FULL COLUMNS": {aboutTable, fieldAndType + "collation_name AS Collation, " + fieldDetails + ", privileges AS Privileges, column_comment AS Comment FROM columns"},
	"ALL COLUMNS": {aboutTable, "SELECT if(ordinal_position = 1, table_name, '') AS IndexName, if(ordinal_position = 1, (SELECT table_model FROM tables_config), '') AS IndexKeysType, " +
		fieldAndType[len("SELECT "):] + fieldDetails + " FROM columns ORDER BY ordinal_position"},
	"TABLE STATUS": {aboutDatabase, `SELECT table_name AS Name, engine AS Engine, version AS Version, row_format AS Row_format, table_rows AS Rows,
		avg_row_length AS Avg_row_length, data_length AS Data_length, max_data_length AS Max_data_length, index_length AS Index_length,
		data_free AS Data_free, auto_increment AS Auto_increment, create_time AS Create_time, update_time AS Update_time, check_time AS Check_time,
		table_collation AS Collation, checksum AS Checksum, create_options AS Create_options, table_comment AS Comment FROM tables`},
	"INDEX": {aboutTable, "SELECT table_name AS `Table`, " + `non_unique AS Non_unique, index_name AS Key_name, seq_in_index AS Seq_in_index,
		column_name AS Column_name, collation AS Collation, cardinality AS Cardinality, sub_part AS Sub_part, packed AS Packed,
		nullable AS "Null", index_type AS Index_type, comment AS Comment, index_comment AS Index_comment FROM statistics`},
	"DATA": {aboutDatabase, "SELECT table_name AS TableName, data_length AS Size, 1 AS ReplicaCount, table_rows AS RowCount FROM tables WHERE table_type = 'BASE TABLE'"},
	"MATERIALIZED VIEWS": {aboutDatabase, `SELECT table_name AS name, materialized_view_id AS id, table_schema AS database_name, refresh_type, is_active, inactive_reason,
		last_refresh_time, table_rows AS rows, data_length AS bytes, change_set_rows AS changes, fold_us, hits, materialized_view_definition AS text FROM materialized_views`},
	"VARIABLES":        {aboutNothing, variables + "session_variables"},
	"GLOBAL VARIABLES": {aboutNothing, variables + "global_variables"},
	"STATUS":           {aboutNothing, variables + "global_status"},
	"GLOBAL STATUS":    {aboutNothing, variables + "global_status"},
	"PROCESSLIST":      {aboutNothing, "SELECT id AS Id, user AS User, host AS Host, db AS Db, command AS Command, time AS Time, state AS State, info AS Info, resource_group AS ResourceGroup FROM processlist"},
	"ENGINES":          {aboutNothing, "SELECT engine AS Engine, support AS Support, comment AS Comment, transactions AS Transactions, xa AS XA, savepoints AS Savepoints FROM engines"},
	"CHARSET":          {aboutNothing, "SELECT character_set_name AS Charset, description AS Description, default_collate_name AS 'Default collation', maxlen AS Maxlen FROM character_sets"},
	"COLLATION":        {aboutNothing, "SELECT collation_name AS Collation, character_set_name AS Charset, id AS Id, is_default AS 'Default', is_compiled AS Compiled, sortlen AS Sortlen FROM collations"},

	"CREATE TABLE": {subject: aboutTable}, "CREATE VIEW": {subject: aboutTable}, "CREATE MATERIALIZED VIEW": {subject: aboutTable},
	"CREATE DATABASE": {subject: aboutDatabase}, "ALTER TABLE COLUMN": {subject: aboutDatabase}, "TRIGGERS": {subject: aboutDatabase},
	"COMPACTIONS": {subject: aboutDatabase}, "EVENTS": {subject: aboutDatabase}, "RESOURCE GROUPS": {}, "VOLUMES": {}, "CATALOGS": {}, "MOUNTS": {}, "HOT TABLES": {}, "WARNINGS": {}, "ERRORS": {}, "PRIVILEGES": {}, "PLUGINS": {},
	"GRANTS": {subject: aboutAccount}, "AUTHENTICATION": {subject: aboutAccount}, "PROPERTY": {subject: aboutAccount}, "ACCESS KEYS": {subject: aboutAccount},
	"ROUTINE LOAD": {subject: aboutDatabase}, "ALL ROUTINE LOAD": {subject: aboutDatabase},
	"WAREHOUSES": {}, "COMPUTE NODES": {}, "CACHE NODES": {}, "FRONTENDS": {}, "USERS": {}, "ROLES": {}, "ALL AUTHENTICATION": {}, "FUNCTION STATUS": {}, "PROCEDURE STATUS": {},
}

func (b *binder) system(at syntax.Node, name string) *plan.Query {
	b.needSession(at, catalog.InformationSchema)
	// What it shows depends on who reads it.
	for l := b.loan; l != nil; l = l.outer {
		l.used = l.used || l.borrower.Rights.Identity != b.Access.Rights.Identity && !l.borrower.Rights.HasRole(auth.Root)
	}
	query, err := b.Session.System(name, b.about, b.Access)
	if check(at, err); query == nil {
		check(at, catalog.UnknownTable(catalog.Name{Database: catalog.InformationSchema, Name: name}))
	}
	return query
}

func (b *binder) show(s *syntax.Show) plan.Statement {
	query := b.listing(s)
	in := &scope{fields: fieldsOf(query, catalog.Name{})}
	if s.Like != nil {
		pattern := b.expr(s.Like, nil)
		name := in.fields[0].expr()
		if !strings.Contains(s.Topic, "TABLE") && s.Topic != "DATABASES" {
			name, pattern = resolve(s, "lower", name), resolve(s, "lower", pattern)
		}
		query.Root = &plan.Filter{Input: query.Root, Predicate: resolve(s, "like", name, pattern)}
	}
	if s.Where != nil {
		query.Root = &plan.Filter{Input: query.Root, Predicate: b.condition(s.Where, in)}
	}
	return b.arranged(query, &syntax.Query{OrderBy: s.OrderBy, Limit: s.Limit, Skip: s.Skip}, nil)
}

func (b *binder) listing(s *syntax.Show) *plan.Query {
	switch s.Topic {
	case "FILES":
		return b.describeFiles(s.Files)
	case "ROUTINE LOAD", "ALL ROUTINE LOAD":
		if s.Job != nil {
			name := b.qualified(*s.Job)
			query := b.listing(&syntax.Show{At: s.At, Topic: s.Topic, Subject: &syntax.Name{At: s.At, Parts: []string{catalog.BuiltIn, name.Database}}})
			query.Root = &plan.Filter{Input: query.Root, Predicate: function.Equal(query.Root.Columns()[1], function.String(name.Name))}
			return query
		}
	case "RESOURCE GROUP":
		name := strings.Join(s.Subject.Parts, ".")
		b.need(s.Subject, auth.Any, auth.Object{Kind: auth.Group, Name: name})
		_, err := b.Catalog.Group(name)
		check(s.Subject, err)
		query := b.system(s, "RESOURCE GROUPS")
		query.Root = &plan.Filter{Input: query.Root, Predicate: function.Equal(query.Root.Columns()[0], function.String(name))}
		return query
	case "VOLUME":
		name := strings.Join(s.Subject.Parts, ".")
		b.needVolume(s.Subject, auth.Any, name)
		query := b.system(s, "VOLUME DETAILS")
		query.Root = &plan.Filter{Input: query.Root, Predicate: function.Equal(query.Root.Columns()[0], function.String(name))}
		return query
	case "CREATE CATALOG", "CREATE MOUNT":
		o := auth.Object{Kind: auth.Kind(strings.TrimPrefix(s.Topic, "CREATE ")), Name: strings.Join(s.Subject.Parts, ".")}
		b.need(s.Subject, auth.Any&^auth.CreateDatabase, o)
		found, err := b.Catalog.Connection(o.Kind, o.Name)
		check(s.Subject, err)
		noun, spell := "Catalog", syntax.PrintCatalog
		if o.Kind == auth.Mount {
			noun, spell = "Mount", syntax.PrintMount
		}
		return TextResult([]string{noun, "Create " + noun}, []types.Row{{types.NewString(o.Name), types.NewString(spell(found))}})
	case "PARTITIONS", "TEMPORARY PARTITIONS":
		if external, name := b.located(b.subjectTable(s)); external != "" {
			b.needExternal(s, auth.Select, external, name)
			b.about = About{External: external, Name: name}
			defer func() { b.about = About{} }()
			return b.system(s, "EXTERNAL PARTITIONS")
		}
		return b.showPartitions(s, b.table(b.subjectTable(s), auth.Select))
	}
	found, known := topics[s.Topic]
	if !known {
		fail(s, fault.Unsupported, "SHOW %s is not supported", s.Topic)
	}
	if found.subject == aboutAccount {
		b.showAccount(s)
	} else if s.For != nil {
		fail(s.For, fault.Syntax, "syntax error: SHOW %s takes no FOR", s.Topic)
	} else {
		b.about.External, b.about.Name = b.subjectOf(s, found.subject)
	}
	defer func(external, database string) { b.about, b.External, b.Database = About{}, external, database }(b.External, b.Database)
	if found.query == "" {
		return b.system(s, s.Topic)
	}
	parsed, err := syntax.Parse(found.query, 0)
	check(s, err)
	b.External, b.Database = b.about.External, catalog.InformationSchema
	query := b.query(parsed.Statement.(*syntax.Query), nil)
	if strings.HasSuffix(s.Topic, "TABLES") {
		query.Names[0] = "Tables_in_" + b.about.Database
	}
	return query
}

func (b *binder) subjectTable(s *syntax.Show) syntax.Name {
	if s.Subject == nil {
		fail(s, fault.Syntax, "syntax error: SHOW %s needs FROM and a table", s.Topic)
	}
	if s.Database == nil {
		return *s.Subject
	}
	return syntax.Name{At: s.Subject.At, Parts: append(slices.Clip(s.Database.Parts), s.Subject.Parts[len(s.Subject.Parts)-1])}
}

// subjectOf returns the external catalog, and the database or the table, that a SHOW is about. Those must exist.
func (b *binder) subjectOf(s *syntax.Show, kind subject) (external string, about catalog.Name) {
	switch external = b.External; {
	case kind == aboutNothing:
		if s.Subject != nil {
			external, _ = b.split(*s.Subject, 0)
		}
		if s.Topic != "DATABASES" {
			external = ""
		}
		return external, about
	case kind == aboutTable:
		external, about = b.located(b.subjectTable(s))
	case s.Subject != nil:
		var parts []string
		external, parts = b.split(*s.Subject, 1)
		about.Database = parts[0]
	}
	switch about.Database = cmp.Or(about.Database, b.Database); {
	case catalog.IsSystem(about.Database):
		if about = (catalog.Name{Database: catalog.InformationSchema, Name: strings.ToLower(about.Name)}); external != "" {
			b.needCatalog(s, external, "")
		}
		if kind == aboutTable {
			b.system(s, about.Name)
		}
	case external != "" && kind == aboutTable:
		b.needExternal(s, auth.Any, external, about)
	case external != "":
		b.needDatabase(s, about.Database)
		b.needCatalog(s, external, about.Database)
	case kind == aboutDatabase:
		check(s, b.Access.Enter(about.Database))
	case b.Catalog.View(about.Database, about.Name) == nil:
		b.table(b.subjectTable(s), auth.Any)
	default:
		b.needOn(s.Subject, auth.Any, about)
	}
	return external, about
}

func (b *binder) describeFiles(r *syntax.Files) *plan.Query {
	var rows []types.Row
	_, fields := b.files(r)
	for _, f := range fields {
		rows = append(rows, types.Row{types.NewString(f.name), types.NewString(Storable(f.expr().Type()).String()), types.NewString("YES")})
	}
	return TextResult([]string{"Field", "Type", "Null"}, rows)
}

// showPartitions counts the rows of each partition, which is also how it finds the automatic ones.
func (b *binder) showPartitions(s *syntax.Show, table *catalog.Table) *plan.Query {
	scan, fields := scanOf(table, "")
	g := &grouping{input: scan}
	count := g.addMeasure(plan.Measure{Primitive: plan.Count})
	var root plan.Node
	name, extent, key := plan.Expr(function.String(table.Name)), plan.Expr(function.String("")), ""
	extentHeading := "Range"
	if table.Partitioning != nil {
		p := partitioned(s, table, fields)
		for _, e := range p.order() {
			g.addGroup(s, e)
		}
		if key = strings.ReplaceAll(strings.Join(p.Expressions, ", "), "`", ""); p.Kind == catalog.ByList {
			extentHeading = "List"
		}
		if p.Kind == "" {
			root, name, extent = automaticPartitions(p, g)
		} else {
			listed := b.declaredPartitions(p, s.Topic != "PARTITIONS")
			joined := &plan.Join{Kind: plan.LeftJoin, Left: listed, Right: g.node(s), On: function.Equal(listed.Output[0], g.keys[0])}
			root, name, extent = &plan.Sort{Input: joined, Keys: []plan.SortKey{{Expr: listed.Output[0]}}}, listed.Output[1], listed.Output[2]
		}
	} else {
		root = g.node(s)
	}
	distribution := cmp.Or(table.Distribution, &catalog.Distribution{})
	text, none := function.String, &plan.Literal{Of: types.Of(types.Varchar)}
	medium, cooldown := b.tiersOf(s, table, name)
	exprs := []plan.Expr{
		resolve(s, "&", resolve(s, "murmur_hash3_32", text(fmt.Sprint(table.ID)), name), function.Integer(1<<31-1)), name, function.Integer(int64(table.Version + 1)), none,
		function.Integer(0), text("NORMAL"), text(key), extent, text(strings.Join(distribution.Columns, ", ")), function.Integer(int64(max(distribution.Buckets, 1))),
		function.Integer(1), medium, cooldown, none, none, text("false"), function.Coalesce(count, function.Integer(0)),
	}
	if s.Topic != "PARTITIONS" {
		if exprs[len(exprs)-1] = none; table.Partitioning == nil || table.Partitioning.Kind == "" {
			root = &plan.Limit{Input: root}
		}
	}
	return &plan.Query{Root: plan.NewProject(root, exprs...), Names: strings.Fields(`PartitionId PartitionName VisibleVersion VisibleVersionTime VisibleVersionHash
		State PartitionKey ` + extentHeading + ` DistributionKey Buckets ReplicationNum StorageMedium CooldownTime LastConsistencyCheckTime DataSize IsInMemory RowCount`)}
}

func automaticPartitions(p scheme, g *grouping) (root plan.Node, name, extent plan.Expr) {
	keys, sorted := make([]plan.Expr, len(p.keys)), &plan.Sort{Input: g.node(p.at)}
	for i, key := range p.keys {
		keys[i] = g.keys[g.groupOf(key)]
		sorted.Keys = append(sorted.Keys, plan.SortKey{Expr: keys[i], NullsFirst: true})
	}
	spelled := func(name string, spell func(types.Row) string) plan.Expr {
		return function.InGo(name, false, types.Of(types.Varchar), func(values types.Row) (types.Value, error) { return types.NewString(spell(values)), nil }, keys...)
	}
	return sorted, spelled("partition name", p.nameOf), spelled("partition values", p.describe)
}

// declaredPartitions lists the place, the name and the values of each.
func (b *binder) declaredPartitions(p scheme, temporary bool) *plan.Rows {
	partitions := p.Partitions
	if temporary {
		partitions = b.temporaryPartitions(p.table)
	}
	listed := TextResult([]string{"name", "values"}, nil).Root.(*plan.Rows)
	listed.Output = slices.Insert(listed.Output, 0, &plan.Column{Name: "place", Of: types.Of(types.Int)})
	for i, partition := range partitions {
		listed.Rows = append(listed.Rows, types.Row{types.NewInt(int64(i)), types.NewString(partition.Name), types.NewString(syntax.PartitionValues(partition))})
	}
	return listed
}
