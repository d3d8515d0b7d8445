package replica

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/freshetdb/freshet/internal/fault"
	"github.com/freshetdb/freshet/internal/store/commitlog"
	"github.com/freshetdb/freshet/internal/store/txn"
	"github.com/freshetdb/freshet/internal/wait"
)

const schema = commitlog.Schema + `
CREATE TABLE freshet_cluster (charter jsonb NOT NULL, checkpoint text NOT NULL, checkpointed bigint NOT NULL, trimmed bigint NOT NULL);
CREATE TABLE freshet_servers (instance text PRIMARY KEY, name text NOT NULL, number integer NOT NULL UNIQUE, about jsonb NOT NULL, heard timestamptz NOT NULL) WITH (fillfactor = 10);`

// Charter is what is settled when a cluster is founded.
type Charter struct {
	// Home is the name of its folder in the lake and in each volume, and so its own.
	Home    string            `json:"home"`
	Formats map[string]uint32 `json:"formats"`
	// Key is the secret key, sealed with the token; nil if that is FRESHET_SECRET_KEY.
	Key []byte `json:"key,omitempty"`
}

// Checkpoint names the manifest, in the cluster's archive, that a server with an empty disk starts from.
type Checkpoint struct {
	// Name is empty until there is one.
	Name   string
	Commit uint64
}

// Database is the PostgreSQL of a cluster.
type Database struct{ *commitlog.Postgres }

// Connect waits for a PostgreSQL that is down, for up to commitlog.Patience.
func Connect(ctx context.Context, url string, logger *slog.Logger) (Database, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil || !strings.HasPrefix(url, "postgres://") && !strings.HasPrefix(url, "postgresql://") {
		return Database{}, fault.New(fault.Invalid, "--metadata must be like postgres://user:password@host:5432/database")
	}
	// Appends, reads, the lease and upkeep must not wait for each other.
	const connections = 8
	config.MaxConns, config.PingTimeout, config.ConnConfig.ConnectTimeout = connections, time.Second, commitlog.CallTime
	config.ConnConfig.RuntimeParams["application_name"] = "freshet"
	config.AfterConnect = func(ctx context.Context, connection *pgx.Conn) error {
		_, err := connection.Exec(ctx, `SET default_transaction_isolation = 'read committed'; SET idle_in_transaction_session_timeout = '10s';
			SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'`)
		return err
	}
	// A standby would give stale answers.
	config.ConnConfig.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsPrimary
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	if err != nil {
		return Database{}, err
	}
	for start, first := time.Now(), true; ; first = false {
		err := pool.Ping(ctx)
		const startingUp = "57P03"
		if refusal, answered := errors.AsType[*pgconn.PgError](err); err == nil {
			return Database{&commitlog.Postgres{Pool: pool}}, nil
		} else if answered && refusal.Code != startingUp || ctx.Err() != nil || time.Since(start) > commitlog.Patience {
			pool.Close()
			return Database{}, commitlog.Unreachable(err)
		} else if first {
			logger.Warn("the server is waiting for PostgreSQL", "cause", err)
		}
		wait.For(ctx, beatInterval)
	}
}

const isFounded = "SELECT EXISTS (SELECT FROM pg_class WHERE relname = 'freshet_cluster' AND pg_table_is_visible(oid))"

// ErrFounded refuses a database that has a cluster.
var ErrFounded = fault.New(fault.Invalid, "the database of --metadata has a cluster already; give an empty one")

// CheckEmpty fails with that.
func (d Database) CheckEmpty(ctx context.Context) error {
	var exists bool
	if err := d.Pool.QueryRow(ctx, isFounded).Scan(&exists); !exists {
		return commitlog.Unreachable(err)
	}
	return ErrFounded
}

// Found lays out a cluster that starts at a checkpoint, unless the database has one, and returns the charter that counts. prepare runs before a new one does.
func (d Database) Found(ctx context.Context, charter Charter, start Checkpoint, prepare func() error) (found Charter, err error) {
	var refusal error
	var exists bool
	err = pgx.BeginFunc(ctx, d.Pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SET LOCAL idle_in_transaction_session_timeout = '5min'; SELECT pg_advisory_xact_lock(hashtext('freshet'))"); err != nil {
			return err
		} else if err := tx.QueryRow(ctx, isFounded).Scan(&exists); err != nil {
			return err
		} else if exists {
			return tx.QueryRow(ctx, "SELECT charter FROM freshet_cluster").Scan(&found)
		} else if refusal = prepare(); refusal != nil {
			return refusal
		}
		found, charter.Formats = charter, txn.Versions()
		if _, err := tx.Exec(ctx, schema+fmt.Sprintf("INSERT INTO freshet_head (head) VALUES (%d)", start.Commit)); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, "INSERT INTO freshet_cluster VALUES ($1, $2, $3, $3)", charter, start.Name, start.Commit)
		return err
	})
	if refusal != nil {
		return found, refusal
	} else if err != nil {
		return found, commitlog.Unreachable(err)
	}
	return found, txn.CheckVersions(found.Formats)
}

func (d Database) checkpoint(ctx context.Context) (latest Checkpoint, err error) {
	err = d.Pool.QueryRow(ctx, "SELECT checkpoint, checkpointed FROM freshet_cluster").Scan(&latest.Name, &latest.Commit)
	return latest, commitlog.Unreachable(err)
}

// setCheckpoint holds the lease's row meanwhile, so that the next leader finds the last one that will ever be set before it.
func (d Database) setCheckpoint(ctx context.Context, next Checkpoint) error {
	done, err := d.Pool.Exec(ctx, `UPDATE freshet_cluster SET checkpoint = $1, checkpointed = $2
		WHERE checkpointed < $2 AND EXISTS (SELECT FROM freshet_head WHERE epoch = $3 FOR SHARE)`, next.Name, next.Commit, d.Epoch())
	if err == nil && done.RowsAffected() == 0 {
		return commitlog.ErrDeposed
	}
	return commitlog.Unreachable(err)
}

// register gives a server the lowest number that no other has.
func (d Database) register(ctx context.Context, server *Server) error {
	server.Instance = rand.Text()
	err := pgx.BeginFunc(ctx, d.Pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "LOCK freshet_servers IN SHARE ROW EXCLUSIVE MODE"); err != nil {
			return err
		}
		return tx.QueryRow(ctx, `INSERT INTO freshet_servers SELECT $1, $2, n, $3, now() FROM generate_series(1, $4::int) n
			WHERE n NOT IN (SELECT number FROM freshet_servers) ORDER BY n LIMIT 1 RETURNING number`, server.Instance, server.Name, server, MaxServers).Scan(&server.Number)
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return fault.New(fault.Busy, "the cluster has %d servers already", MaxServers)
	}
	return commitlog.Unreachable(err)
}

// report renews a server's row, and returns all. It forgets those that have been silent for too long, and an earlier start in the same directory.
func (d Database) report(ctx context.Context, own Server, absence time.Duration) ([]Server, error) {
	_, err := d.Pool.Exec(ctx, `WITH gone AS (DELETE FROM freshet_servers WHERE instance <> $1 AND heard < now() - CASE WHEN name = $2 THEN $3::interval ELSE $4::interval END
			AND (SELECT heard > now() - $3::interval FROM freshet_servers WHERE instance = $1))
		UPDATE freshet_servers SET about = $5, heard = now() WHERE instance = $1`, own.Instance, own.Name, leaseTime, absence, own)
	if err != nil {
		return nil, commitlog.Unreachable(err)
	}
	return d.servers(ctx)
}

func (d Database) servers(ctx context.Context) ([]Server, error) {
	rows, _ := d.Pool.Query(ctx, "SELECT about, heard, heard > now() - $1::interval FROM freshet_servers ORDER BY number", leaseTime/2) // the rows have the error
	all, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (server Server, err error) {
		err = row.Scan(&server, &server.Heard, &server.Alive)
		return server, err
	})
	return all, commitlog.Unreachable(err)
}
