package load

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/format"
	"github.com/freshetdb/freshet/internal/sql/function"
	"github.com/freshetdb/freshet/internal/sql/plan"
	"github.com/freshetdb/freshet/internal/types"
)

// worker makes rows of records, some at a time.
type worker struct {
	*Pipeline
	decoder         format.Decoder
	fields          []field
	mapping, checks []step
	// rows are in the making, and records has where each came from. keeps is set if emit holds on to them.
	rows    []types.Row
	records []origin
	size    int
	keeps   bool
	emit    func([]types.Row)

	block     *format.Block
	constants types.Row
	// valid is set if the block's fields are surely UTF-8, and stranger once a record has a key that is not expected.
	valid     bool
	stranger  string
	sawDelete bool
	report    Report
}

type field struct {
	plan.LoadField
	plain  func(string, *types.Value) bool
	absent plan.Evaluator
}

// step has no evaluator if only the executor can compute it.
type step struct {
	plan.Step
	evaluate plan.Evaluator
}

// origin is a row's record, and what has become of it.
type origin struct {
	block  *format.Block
	text   string
	offset int
	number int64
	// spare is a failure that does not count if the row is a delete.
	spare             error
	deletes, finished bool
}

func (p *Pipeline) newWorker() (w *worker, err error) {
	w = &worker{Pipeline: p, size: nearRows}
	names := make([]string, len(p.Fields))
	for i, f := range p.Fields {
		if names[i], w.fields = f.Name, append(w.fields, field{LoadField: f}); !f.Column.Unsigned {
			w.fields[i].plain = types.PlainParser(f.Column.Type)
		}
		if f.Absent != nil {
			if w.fields[i].absent = function.Compile(f.Absent, nil); w.fields[i].absent == nil {
				w.fields[i].absent = w.executed(f.Absent)
			}
		}
	}
	compile := func(steps []plan.Step) (compiled []step) {
		for _, s := range steps {
			if compiled = append(compiled, step{s, function.Compile(s.Value, p.Working)}); compiled[len(compiled)-1].evaluate == nil {
				w.size = farRows
			}
		}
		return compiled
	}
	w.mapping, w.checks = compile(p.Mapping), compile(p.Checks)
	var unknown func(string) int
	if p.Exact {
		unknown = func(key string) int { w.stranger = key; return -1 }
	}
	w.decoder, err = p.Format.Decoder(names, unknown)
	return w, err
}

func (w *worker) executed(e plan.Expr) plan.Evaluator {
	return func(types.Row) (types.Value, error) {
		rows, err := w.Execute(plan.NewProject(plan.Dual(), e))
		if err != nil {
			return types.Value{}, err
		}
		return rows[0][0], nil
	}
}

// read takes a block, which must stay as it is until the next flush.
func (w *worker) read(block *format.Block) error {
	w.block, w.valid = block, utf8.ValidString(block.Text) && utf8.ValidString(w.Format.Separator) && utf8.ValidString(w.Format.Delimiter) && w.Format.Escape|w.Format.Enclose < utf8.RuneSelf
	if w.report.Bytes += int64(len(block.Text)); w.Constants != nil {
		w.constants = w.Constants(block)
	}
	return w.decoder.Each(block, w.take)
}

func (w *worker) take(record *format.Record) error {
	if w.rows == nil {
		w.rows = types.NewRows(w.size, len(w.Working))
	}
	row := w.rows[len(w.records)]
	w.records = append(w.records, origin{block: w.block, text: record.Text, offset: record.Offset, number: w.report.Total + int64(len(w.records)), deletes: record.Delete})
	from := &w.records[len(w.records)-1]
	if err := w.decode(record, row, from); err != nil {
		w.reject(from, err)
	}
	if len(w.records) < w.size {
		return nil
	}
	return w.flush()
}

func (w *worker) decode(record *format.Record, row types.Row, from *origin) error {
	switch {
	case record.Problem != "":
		return errors.New(record.Problem)
	case w.stranger != "":
		return fmt.Errorf("the key %.60q is in none of the sampled rows; %s", w.stranger, sampleAdvice)
	case len(record.Fields) != len(w.fields):
		return fmt.Errorf("the row has %d fields, but %d are expected", len(record.Fields), len(w.fields))
	}
	if len(w.fields) < len(w.Table.Columns) || len(w.Working) > len(w.Table.Columns)+1 || w.mapping != nil {
		clear(row)
	}
	row[len(w.Table.Columns)] = types.Value{}
	copy(row[len(row)-len(w.constants):], w.constants)
	for i := range w.fields {
		f, given := &w.fields[i], &record.Fields[i]
		value := &row[f.Place]
		if w.Exact && !format.Holds(f.Column.Type, *given, w.Format.Kind) {
			return fmt.Errorf("column %s: %.60q does not fit the %s that the sampled rows have; %s", f.Name, given.Text, f.Column.Type, sampleAdvice)
		}
		if given.Form > format.Null && w.valid && f.plain != nil && f.plain(given.Text, value) {
			continue
		}
		var err error
		if *value, err = w.convert(f, given); err != nil {
			if *value = (types.Value{}); f.Place >= len(w.Table.Columns) || slices.Contains(w.Table.Key, f.Place) {
				return err
			}
			from.spare = cmp.Or(from.spare, err)
		}
	}
	return nil
}

const sampleAdvice = "set auto_detect_sample_rows and auto_detect_sample_files to 0, for all"

func (w *worker) convert(f *field, given *format.Field) (types.Value, error) {
	t := f.Column.Type
	switch {
	case given.Form == format.Absent && f.absent != nil:
		return f.absent(nil)
	case given.Form <= format.Null:
		return types.Value{}, nil
	case t.Kind != types.Varbinary && !utf8.ValidString(given.Text):
		return types.Value{}, fmt.Errorf("column %s: the text is not valid UTF-8", f.Name)
	}
	value := types.Constant{Type: types.Of(types.Varchar), Value: types.NewString(given.Text)}
	if w.Format.Kind == format.JSON && given.Form == format.Bare {
		value = w.fromJSON(value, t)
	}
	if t.Kind == types.Varbinary {
		var err error
		if value.Value.Str, err = format.DecodeBytes(given.Text, w.Format); err != nil {
			return types.Value{}, fmt.Errorf("column %s: %w", f.Name, err)
		}
		value.Type = t
	}
	stored, err := function.Store(value.Value, value.Type, f.Column)
	if w.Lenient && (fault.Is(err, fault.BadValue) || fault.Is(err, fault.OutOfRange)) {
		return types.Value{}, nil
	}
	return stored, err
}

// fromJSON gives the meaning that a JSON boolean or number has for a type, where its text would have none.
func (w *worker) fromJSON(text types.Constant, t types.Type) types.Constant {
	number, err := types.ParseNumber(text.Value.Str)
	switch word := text.Value.Str; {
	case (word == "true" || word == "false") && (t.IsExact() || t.IsFloat()):
		return types.Constant{Type: types.Of(types.Boolean), Value: types.NewBool(word == "true")}
	case err != nil:
	case t.Kind == types.Date && w.Format.Debezium && number.Type.IsInteger() && number.Value.Num.IsInt64():
		return types.Constant{Type: t, Value: number.Value}
	case t.Kind == types.Datetime && w.Format.Debezium:
		text.Value.Str += ", in a unit that only a mapping can tell,"
	case t.IsInteger():
		whole, _ := types.Convert(number.Value, number.Type, t)
		if back, _ := types.Convert(whole, t, number.Type); back == number.Value {
			return number
		}
	}
	return text
}

func (w *worker) reject(from *origin, cause error) {
	from.finished = true
	if w.report.Rejected++; len(w.report.Rejections) < keptRejections {
		w.report.Rejections = append(w.report.Rejections, Rejection{
			Place: w.Format.Place(from.block, from.offset), Cause: fault.From(cause).Message, Text: fmt.Sprintf("%.*s", shownRunes, strings.ToValidUTF8(from.text, "?")),
			number: from.number,
		})
	}
}

// flush takes the rows in the making through the steps, and emits those that pass.
func (w *worker) flush() error {
	rows := w.rows[:len(w.records)]
	if err := cmp.Or(w.run(w.mapping, rows, true), w.settle(rows), w.run(w.checks, rows, false)); err != nil {
		return err
	}
	count := 0
	for i := range rows {
		if from := &w.records[i]; !from.finished {
			rows[i][len(w.Table.Columns)] = types.NewBool(from.deletes)
			rows[count], rows[i] = rows[i], rows[count]
			count++
		}
	}
	slices.SortStableFunc(w.report.Rejections, func(a, b Rejection) int { return cmp.Compare(a.number, b.number) })
	w.report.Total, w.records = w.report.Total+int64(len(rows)), w.records[:0]
	if w.emit(rows[:count]); w.keeps {
		w.rows = nil
	}
	return nil
}

// settle finds each row's operation, and checks that it has the values which that needs.
func (w *worker) settle(rows []types.Row) error {
	for i, row := range rows {
		from, operation := &w.records[i], &row[len(w.Table.Columns)]
		if from.finished {
			continue
		}
		switch word := operation.Str; {
		case word == "1" || strings.EqualFold(word, "delete"):
			from.deletes = true
		case operation.Valid && word != "0" && !strings.EqualFold(word, "upsert"):
			w.reject(from, fmt.Errorf("%s is %.20q, and not 0, 1, upsert or delete", plan.Operation, word))
			continue
		}
		if from.deletes {
			if w.sawDelete, from.spare = true, nil; w.Undeletable != nil || !w.Deletes {
				return cmp.Or(w.Undeletable, ErrDeletes)
			}
		}
		for _, ordinal := range w.Required {
			if !row[ordinal].Valid && (!from.deletes || slices.Contains(w.Table.Key, ordinal)) {
				from.spare = cmp.Or(from.spare, w.Table.Columns[ordinal].NullError())
			}
		}
		if from.spare != nil {
			w.reject(from, from.spare)
		}
	}
	return nil
}

// run takes the rows that are not finished through some steps.
func (w *worker) run(steps []step, rows []types.Row, deletesToo bool) error {
	for i := range steps {
		var waiting []int
		for at, row := range rows {
			if from := &w.records[at]; from.finished || from.deletes && !deletesToo {
				continue
			} else if steps[i].evaluate == nil {
				waiting = append(waiting, at)
				continue
			}
			value, err := steps[i].evaluate(row)
			if err := w.apply(&steps[i], at, value, err); err != nil {
				return err
			}
		}
		if err := w.execute(&steps[i], waiting); err != nil {
			return err
		}
	}
	return nil
}

// apply takes a step's outcome for a row. It returns a failure that is not the row's own.
func (w *worker) apply(s *step, at int, value types.Value, err error) error {
	switch from := &w.records[at]; {
	case err != nil && !fault.IsOfValue(err):
		return err
	case err != nil:
		w.reject(from, cmp.Or(from.spare, err))
	case s.Place != plan.Selects:
		w.rows[at][s.Place] = value
	case value.True():
	case from.spare != nil:
		w.reject(from, from.spare) // the condition may have read what is missing
	default:
		from.finished, w.report.Unselected = true, w.report.Unselected+1
	}
	return nil
}

// execute has the executor compute a step. Halving the rows finds those on which it fails.
func (w *worker) execute(s *step, waiting []int) error {
	if len(waiting) == 0 {
		return nil
	}
	input := &plan.Rows{Output: w.Working, Rows: make([]types.Row, len(waiting))}
	for i, at := range waiting {
		input.Rows[i] = w.rows[at]
	}
	// A subquery may change the order, so each value comes with its row's number.
	numbered := &plan.Ordered{Input: input, Number: &plan.Column{Of: types.Of(types.BigInt)}}
	computed, err := w.Execute(plan.NewProject(numbered, numbered.Number, s.Value))
	switch half := len(waiting) / 2; {
	case err == nil:
		for _, row := range computed {
			_ = w.apply(s, waiting[row[0].Int()-1], row[1], nil)
		}
		return nil
	case half == 0 || !fault.IsOfValue(err):
		return w.apply(s, waiting[0], types.Value{}, err)
	default:
		return cmp.Or(w.execute(s, waiting[:half]), w.execute(s, waiting[half:]))
	}
}
