package session

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/freshetdb/freshet/internal/auth"
	"github.com/freshetdb/freshet/internal/catalog"
	"github.com/freshetdb/freshet/internal/engine"
	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/format"
	"github.com/freshetdb/freshet/internal/load"
	"github.com/freshetdb/freshet/internal/query"
	"github.com/freshetdb/freshet/internal/sql/bind"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/sql/syntax"
	"github.com/freshetdb/freshet/internal/store/commitlog"
	"github.com/freshetdb/freshet/internal/types"
)

// heldShare is how much more memory a text's rows take than it does. A text whose rows would pass a record's size is loaded as a stream.
const heldShare = 16

// Input is the text of a load, and what is to commit with its rows.
type Input struct {
	// Spools has the text, unless Source does.
	Spools []load.Spool
	Source load.Source
	Marks  []commitlog.Mark
	// MarksFor, if set, gives more marks once the text has been read.
	MarksFor func(*load.Report) []commitlog.Mark
	// DryRun reads the text and writes nothing.
	DryRun bool
	// Report is filled in, also if the load fails.
	Report load.Report
}

// Load runs a load whose text has come by another way than SQL. description stands for it in the query log.
func (s *Session) Load(ctx context.Context, description string, statement *syntax.Load, input *Input) error {
	_, err := s.Execute(ctx, &Statement{redacted: description, text: description, tree: statement, input: input}, nil)
	if err != nil {
		// Its position would be one in a text that nobody has seen.
		failure := fault.From(err)
		return fault.New(failure.Class, "%s", failure.Message)
	}
	return nil
}

// receive fetches the text of LOAD DATA from the client.
func (r *run) receive(s *syntax.Load) (*Input, error) {
	if r.LocalFile == nil {
		return nil, fault.New(fault.Unsupported, "LOAD DATA LOCAL needs a MySQL client that allows it, as with --local-infile")
	}
	var spool load.Spool
	err := r.LocalFile(s.File, func(text io.Reader) (err error) {
		spool, err = r.service.Loads.Receive(text, false)
		return err
	})
	r.cleanUps = append(r.cleanUps, func() { r.service.Loads.Remove(spool) })
	return &Input{Spools: []load.Spool{spool}}, err
}

// loadText runs a load. It first hopes that no row is a delete.
func (r *run) loadText(bound *plan.Load) (result *Result, err error) {
	s, input := r.statement.tree.(*syntax.Load), r.statement.input
	r.noteTable(bound.Table)
	if err := cmp.Or(r.checkWritable(), r.classify("INSERT")); err != nil {
		return nil, err
	}
	if input == nil {
		if input, err = r.receive(s); err != nil {
			return nil, err
		}
	}
	if s.Format.Kind == format.Parquet {
		return r.loadParquet(s, input)
	}
	if input.Source.Blocks == nil {
		input.Source = r.service.Loads.Source(&s.Format, input.Spools...)
	}
	p := &load.Pipeline{Load: bound, Format: &s.Format, Source: input.Source, Lenient: s.Lenient, Tolerance: s.Tolerance, Execute: r.executeAside}
	p.AheadBytes = r.service.Store.Limits.RecordBytes
	defer func() { input.Report = p.Report }()
	if input.DryRun {
		return &Result{}, p.Check(r.ctx, r.service.Store.Engine.Threads())
	}
	r.marks = func() []commitlog.Mark {
		if input.MarksFor != nil {
			return input.MarksFor(&p.Report)
		}
		return input.Marks
	}
	write := func() (*plan.Write, error) { return r.writeOf(p) }
	for again := true; again; p.Deletes = true {
		var w *plan.Write
		if w, err = write(); err == nil {
			result, err = r.write(w, func() (*plan.Write, error) {
				bound, err := r.bind()
				if err != nil {
					return nil, err
				}
				p.Load = bound.(*plan.Load)
				return write()
			})
		}
		if again = err != nil && !p.Deletes && errors.Is(p.Failure(), load.ErrDeletes); err != nil && !errors.Is(p.Failure(), load.ErrDeletes) {
			err = cmp.Or(p.Failure(), err)
		}
	}
	return result, err
}

func (r *run) writeOf(p *load.Pipeline) (*plan.Write, error) {
	if p.Source.Bytes*heldShare <= r.service.Store.Limits.RecordBytes {
		rows, err := p.Rows()
		if err != nil {
			return nil, err
		}
		return p.Write(rows, p.Deletes)
	}
	// The executor inserts on one thread, which one worker of CSV keeps busy, and should have a core to itself.
	output, workers := p.Output(), r.service.Store.Engine.Threads()
	if p.Format.Kind == format.CSV {
		workers = max(workers-1, 1)
	}
	return p.Write(&query.Relation{Output: output, Origin: "the loaded text", Large: true, Source: func(_ context.Context, inputs *engine.Inputs) (string, error) {
		return p.Spell(r.ctx, inputs, workers, output, nil), nil
	}}, p.Deletes)
}

// executeAside computes a part of a load's mapping, for any of its workers.
func (r *run) executeAside(root plan.Node) (rows []types.Row, err error) {
	if plan.Reads(root, func(*catalog.Table) bool { return true }) {
		return nil, fault.New(fault.Unsupported, "the mapping of a load cannot read a table")
	}
	err = query.Runner{Engine: r.service.Store.Engine}.Each(r.ctx, root, func(row types.Row) error {
		rows = append(rows, types.CloneRow(row))
		return nil
	})
	return rows, err
}

// loadParquet is INSERT BY NAME from the spools, which are on disk. Their values have types already.
func (r *run) loadParquet(s *syntax.Load, input *Input) (*Result, error) {
	if s.Fields != nil || s.Set != nil || s.Where != nil || s.MergeCondition != "" || s.Tolerance > 0 || input.DryRun {
		return nil, fault.New(fault.Unsupported, "a load of Parquet takes no columns, where, merge_condition or max_filter_ratio, and is no part of a transaction")
	}
	bindWrite := func() (*plan.Write, error) {
		files, err := r.runner().Parquet(r.ctx, "the body", []string{r.service.Loads.Path(input.Spools[0])})
		if err != nil {
			return nil, err
		}
		files.Bytes = input.Spools[0].Bytes
		return bind.ParquetLoad(s, files, r.environment())
	}
	w, err := bindWrite()
	if err != nil {
		return nil, err
	}
	r.marks = func() []commitlog.Mark { return input.Marks }
	result, err := r.write(w, bindWrite)
	if err == nil {
		input.Report = load.Report{Bytes: input.Spools[0].Bytes, Total: result.Affected}
	}
	return result, err
}

// LabelOf returns a label of a database that the user may know of.
func (s *Session) LabelOf(database, name string) (load.Label, error) {
	if err := s.authorize(); err != nil {
		return load.Label{}, err
	}
	if err := s.access(s.latest).Enter(database); err != nil {
		return load.Label{}, err
	}
	label := load.Label{Database: s.latest.Databases[database].ID, Name: name}
	return label, label.Check()
}

// MayLoad fails unless the user may load into a table, so that a text need not be received in vain.
func (s *Session) MayLoad(table catalog.Name) error {
	err := s.authorize()
	if o := (auth.Object{Kind: auth.Table, Database: table.Database, Name: table.Name}); err == nil && !s.rights.Allows(auth.Insert, o) {
		err = auth.Denied(auth.Insert, o)
		(&run{Session: s, statement: &Statement{redacted: "STREAM LOAD " + o.String(), text: "STREAM LOAD " + o.String()}}).audit(err)
	}
	if err == nil {
		_, err = s.latest.Table(table.Database, table.Name)
	}
	return err
}

// Oversees reports whether the user may see and end what the user of an id does.
func (s *Session) Oversees(user uint64) bool { return s.authorize() == nil && s.rights.Oversees(user) }
