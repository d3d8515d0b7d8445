package rig

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"
)

// Client is a pool, a connection or a transaction.
type Client interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// Prepared is a Client that runs its one statement, whatever text it is given.
type Prepared struct{ Stmt *sql.Stmt }

// ExecContext implements Client.
func (p Prepared) ExecContext(ctx context.Context, _ string, args ...any) (sql.Result, error) {
	return p.Stmt.ExecContext(ctx, args...)
}

// QueryContext implements Client.
func (p Prepared) QueryContext(ctx context.Context, _ string, args ...any) (*sql.Rows, error) {
	return p.Stmt.QueryContext(ctx, args...)
}

// Exec runs statements until one fails.
func Exec(client Client, statements ...string) error {
	for _, statement := range statements {
		if _, err := client.ExecContext(context.Background(), statement); err != nil {
			return fmt.Errorf("%.200s: %w", statement, err)
		}
	}
	return nil
}

// Fetch returns a query's rows as text, with "NULL" for NULL.
func Fetch(client Client, query string, args ...any) ([][]string, error) {
	rows, err := client.QueryContext(context.Background(), query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	values, targets := make([]any, len(columns)), make([]any, len(columns))
	for i := range values {
		targets[i] = &values[i]
	}
	var result [][]string
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return nil, err
		}
		row := make([]string, len(values))
		for i, value := range values {
			row[i] = text(value)
		}
		result = append(result, row)
	}
	return result, rows.Err()
}

func text(value any) string {
	switch v := value.(type) {
	case nil:
		return "NULL"
	case []byte:
		// The driver pads a DATETIME that came in binary.
		if len(v) == len("2006-01-02 15:04:05.000000") && v[13] == ':' {
			return strings.TrimSuffix(string(v), ".000000")
		}
		return string(v)
	case time.Time:
		return strings.TrimSuffix(v.Format("2006-01-02 15:04:05.999999"), " 00:00:00")
	case float64:
		return strconv.FormatFloat(v, 'g', -1, 64)
	case fmt.Stringer:
		return v.String()
	}
	return fmt.Sprint(value)
}

// AgreeOn fails unless Freshet gives the peer's rows for a query. Numbers must be equal,
// except where the peer divides in floating point: Freshet's decimal of eight
// or more places must then be that quotient, rounded.
func AgreeOn(query string, freshet, peer Client) error { return AgreeWithin(0, query, freshet, peer) }

// AgreeWithin is AgreeOn for a query that computes on with its quotients, each of which
// Freshet has rounded. A decimal of six or more places may then be off by the given slack.
func AgreeWithin(slack float64, query string, freshet, peer Client) error {
	ours, err := Fetch(freshet, query)
	theirs, peerErr := Fetch(peer, query)
	if err = errors.Join(err, peerErr); err == nil {
		err = agree(slack, ours, theirs)
	}
	if err != nil {
		return fmt.Errorf("%w, in %.60q", err, query)
	}
	return nil
}

func agree(slack float64, ours, theirs [][]string) error {
	if len(ours) != len(theirs) {
		return fmt.Errorf("%d rows, but the peer has %d", len(ours), len(theirs))
	}
	for i := range ours {
		for column := range ours[i] {
			if !sameValue(slack, ours[i][column], theirs[i][column]) {
				return fmt.Errorf("row %d is %v, but the peer has %v", i+1, ours[i], theirs[i])
			}
		}
	}
	return nil
}

func sameValue(slack float64, ours, theirs string) bool {
	a, aNumber := new(big.Rat).SetString(ours)
	b, bNumber := new(big.Rat).SetString(theirs)
	if !aNumber || !bNumber {
		return ours == theirs
	}
	_, fraction, _ := strings.Cut(ours, ".")
	difference, _ := new(big.Rat).Abs(new(big.Rat).Sub(a, b)).Float64()
	size, _ := new(big.Rat).Abs(a).Float64()
	lastPlace, _ := strconv.ParseFloat("1e-"+strconv.Itoa(len(fraction)), 64)
	return difference == 0 || len(fraction) >= 8 && difference <= lastPlace/2+size*1e-14 || len(fraction) >= 6 && difference <= slack
}
